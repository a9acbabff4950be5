//! Where the two programs are, and under which paths they will still be there after an upgrade.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use tabmux_proto::home::{Home, at};

pub const TABMUX: &str = "tabmux";
pub const SHIM: &str = "tabmux-shim";

fn file_name(program: &str) -> String {
    format!("{program}{}", env::consts::EXE_SUFFIX)
}

/// One of the two that belongs with this process: beside it, or else on `PATH`.
pub fn find(program: &str) -> Result<PathBuf> {
    let own = env::current_exe()?;
    let beside = own.with_file_name(file_name(program));
    match program {
        TABMUX => Ok(own),
        _ if beside.is_file() => Ok(beside),
        _ => which::which(program)
            .ok()
            .with_context(|| format!("there is no {}, and no {program} on PATH", beside.display())),
    }
}

/// The path to write into settings. It may need [`keep`] to exist.
pub fn lasting(home: &Home, program: &str) -> Result<PathBuf> {
    let found = find(program)?;
    if is_temporary(&found) {
        return Ok(copies(home).join(file_name(program)));
    }
    // Homebrew and Nix link to a folder that has the version in its name, and delete it with the next.
    let real = dunce::canonicalize(&found)?;
    let invoked = env::args_os().next().and_then(|own| which::which(own).ok());
    let beside = invoked.map(|own| own.with_file_name(file_name(program)));
    let is_plain = |path: &PathBuf| !path.components().any(|part| part == Component::ParentDir);
    let links = beside.into_iter().filter(|beside| *beside != real);
    let mut paths = links.chain(which::which_all(program).into_iter().flatten());
    let leads_there = |path: &PathBuf| dunce::canonicalize(path).is_ok_and(|to| to == real);
    let link = paths.find(|path| path.is_absolute() && is_plain(path) && leads_there(path));
    Ok(link.map_or(found, |link| link.components().collect()))
}

/// Copies both programs to where they last, if they are in a place that does not.
pub fn keep(home: &Home) -> Result<()> {
    if !is_temporary(&find(TABMUX)?) {
        return Ok(());
    }
    let folder = copies(home);
    tabmux_proto::os::create_private_folder(&folder).map_err(at(&folder))?;
    for program in [TABMUX, SHIM] {
        let (from, to) = (find(program)?, folder.join(file_name(program)));
        if fs::read(&to).ok() == Some(fs::read(&from)?) {
            continue;
        }
        let new = to.with_extension("new");
        fs::copy(from, &new).map_err(at(&new))?;
        // Windows lets a running program be renamed, but not replaced.
        fs::rename(&new, &to)
            .or_else(|_| {
                fs::rename(&to, to.with_extension("old")).and_then(|()| fs::rename(&new, &to))
            })
            .map_err(at(&to))?;
    }
    Ok(())
}

/// Whether a program is among the packages of a project, as it also is in npx's cache and for
/// pnpm and Yarn. Only those that npm installs globally have no package.json above them.
fn is_temporary(program: &Path) -> bool {
    let holds_packages =
        |folder: &&Path| folder.ends_with("node_modules") || folder.ends_with(".yarn");
    let outermost = program.ancestors().filter(holds_packages).last();
    outermost.is_some_and(|packages| packages.with_file_name("package.json").exists())
}

fn copies(home: &Home) -> PathBuf {
    let usual = || {
        env::home_dir()
            .unwrap_or_default()
            .join(".local")
            .join("share")
            .join("tabmux")
    };
    home.custom.clone().unwrap_or_else(usual).join("bin")
}
