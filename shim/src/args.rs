//! The command line, parsed by hand because clap would double the shim's size.

use std::env;
use std::ffi::OsString;

use tabmux_proto::greeting::Flags;

/// Makes this program the keeper of a viewer.
pub const KEEPER_FLAG: &str = "--keeper";
const HELP: &str = include_str!("help.txt");

pub enum Invocation {
    /// With the folder of the editor's window, if `--workspace` names one.
    Session(Flags, Option<String>),
    Keeper(Viewer),
    Wake,
    Print(String),
}

/// What `--open` runs.
pub struct Viewer {
    /// Never empty. `--port` is still to be added.
    pub command: Vec<String>,
    pub port: Option<u16>,
}

pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Invocation, String> {
    let mut words = words.peekable();
    let text = |word: OsString| {
        word.into_string()
            .map_err(|word| format!("{word:?} is not UTF-8"))
    };
    let (mut flags, mut is_keeper) = (Flags::default(), false);
    let (mut program, mut port, mut passed) = (None, None, Vec::new());
    let mut workspace = None;
    while let Some(word) = words.next() {
        let word = text(word)?;
        // A space also splits, since people paste "--only rawgrid" into one item of `args`.
        let (flag, mut attached) = match word.trim().split_once(['=', ' ']) {
            Some((flag, value)) => (flag, Some(value.to_owned())),
            None => (word.trim(), None),
        };
        let mut value = || match attached
            .take()
            .map(Ok)
            .or_else(|| words.next_if(|next| !is_flag(next)).map(text))
            .transpose()?
        {
            Some(value) if !value.trim().is_empty() && !value.starts_with("--") => {
                Ok(value.trim().to_owned())
            }
            _ => Err(format!("{flag} needs a value")),
        };
        match flag {
            "--allow-origin" => flags.allow_origins.push(value()?),
            "--only" => flags.only.push(value()?),
            "--project" => flags.project = Some(folder(&value()?)?),
            // In a window with no folder, an editor leaves its variable as it is or makes it empty.
            "--workspace" => workspace = value().and_then(|given| folder(&given)).ok(),
            "--fixed-tools" => flags.fixed_tools = true,
            "--read-only" => flags.read_only = true,
            "--viewer" => flags.viewer = Some(value()?),
            "--open" => flags.open = Some(value()?),
            "--open-with" => program = Some(split(&value()?)?),
            "--port" => {
                port = Some(
                    value()?
                        .parse()
                        .ok()
                        .filter(|&n| n > 0)
                        .ok_or("--port needs a number from 1 to 65535")?,
                )
            }
            "--no-browser" => passed.push(flag.to_owned()),
            "--web-source-url" => passed.extend([flag.to_owned(), value()?]),
            "--web-cache-dir" => passed.extend([flag.to_owned(), path(&value()?)]),
            "--cli" => flags.cli = true,
            KEEPER_FLAG => is_keeper = true,
            "--wake" => return Ok(Invocation::Wake),
            "-h" | "--help" => return Ok(Invocation::Print(HELP.trim_end().to_owned())),
            "-V" | "--version" => {
                return Ok(Invocation::Print(format!(
                    "tabmux-shim {}",
                    tabmux_proto::VERSION
                )));
            }
            _ => return Err(format!("{word:?} is not a flag")),
        }
        if attached.is_some() {
            return Err(format!("{flag} takes no value"));
        }
    }
    let Some(dataset) = &flags.open else {
        let stray = passed
            .first()
            .map(String::as_str)
            .or(port.map(|_| "--port"))
            .or(program.map(|_| "--open-with"));
        return stray.map_or(Ok(Invocation::Session(flags, workspace)), |flag| {
            Err(format!("{flag} needs --open"))
        });
    };
    if flags.viewer.is_some() {
        return Err(
            "--open starts a viewer and --viewer names one that is running, so give only one"
                .to_owned(),
        );
    }
    let program = program.unwrap_or_else(|| vec!["cellucid".to_owned(), "serve".to_owned()]);
    let viewer = Viewer {
        command: [program, vec![path(dataset)], passed].concat(),
        port,
    };
    Ok(if is_keeper {
        Invocation::Keeper(viewer)
    } else {
        Invocation::Session(flags, workspace)
    })
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"--")
}

/// Splits as a shell would, but runs none, so that the dataset's path stays one argument.
fn split(command: &str) -> Result<Vec<String>, String> {
    let command = command.replace('\\', if cfg!(windows) { r"\\" } else { r"\" });
    shlex::split(&command)
        .filter(|words| !words.is_empty())
        .ok_or("--open-with has a quote that is not closed".into())
}

/// The absolute path of a folder that exists.
fn folder(given: &str) -> Result<String, String> {
    let found = std::path::absolute(path(given))
        .ok()
        .filter(|found| found.is_dir());
    let found = found.ok_or_else(|| format!("--project names {given:?}, which is not a folder"))?;
    Ok(found.to_string_lossy().into_owned())
}

/// No shell reads an agent's settings, so `~` arrives as it was typed. A leading `-` would read as a flag.
fn path(given: &str) -> String {
    match (given.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
        _ if given.starts_with('-') => format!("./{given}"),
        _ => given.to_owned(),
    }
}
