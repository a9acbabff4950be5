//! The command line, parsed by hand because clap would double the shim's size.

use std::ffi::OsString;

use tabmux_proto::greeting::Flags;

const HELP: &str = include_str!("help.txt");

#[derive(Debug, PartialEq)]
pub enum Invocation {
    Session(Args),
    Print(String),
}

#[derive(Debug, Default, PartialEq)]
pub struct Args {
    pub flags: Flags,
}

pub fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Invocation, String> {
    let text = |word: OsString| word.into_string().map_err(|word| format!("{word:?} is not UTF-8"));
    let mut args = Args::default();
    while let Some(word) = words.next() {
        let word = text(word)?;
        // A space also splits, since people paste "--only rawgrid" into one item of `args`.
        let (flag, mut attached) = match word.trim().split_once(['=', ' ']) {
            Some((flag, value)) => (flag, Some(value.trim_start().to_owned())),
            None => (word.trim(), None),
        };
        let mut value = || match attached.take().map(Ok).or_else(|| words.next().map(text)).transpose()? {
            Some(value) if !value.trim().is_empty() && !value.starts_with("--") => Ok(value),
            _ => Err(format!("{flag} needs a value")),
        };
        match flag {
            "--allow-origin" => args.flags.allow_origins.push(value()?),
            "--only" => args.flags.only.push(value()?),
            "--fixed-tools" => args.flags.fixed_tools = true,
            "--cli" => args.flags.cli = true,
            "-h" | "--help" => return Ok(Invocation::Print(HELP.trim_end().to_owned())),
            "-V" | "--version" => return Ok(Invocation::Print(format!("tabmux-shim {}", tabmux_proto::VERSION))),
            _ => return Err(format!("{word:?} is not a flag")),
        }
        if attached.is_some() {
            return Err(format!("{flag} takes no value"));
        }
    }
    Ok(Invocation::Session(args))
}
