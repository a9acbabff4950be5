//! Other processes, asked about one at a time. This can take milliseconds, so it runs off the broker's thread.

use std::path::{Path, PathBuf};
use std::process::Command;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tabmux_core::model::host::{Process, is_wrapper};
use tabmux_proto::home::{HOME_VARIABLE, Home};

use crate::os;

/// Deeper than any real tree. On Windows a reused pid can make a loop.
const MAX_ANCESTORS: usize = 48;

/// Whether the process exists and has not ended.
pub fn is_running(pid: u32) -> bool {
    let status = |pid| {
        let (mut system, nothing) = (System::new().ok()?, ProcessRefreshKind::nothing());
        find(&mut system, Pid::from_u32(pid), nothing).map(sysinfo::Process::status)
    };
    lives(status(pid), || {
        // A list that lacks this very process tells nothing.
        os::exists(pid).or_else(|| status(std::process::id()).map(|_| false))
    })
}

/// A sandbox may list no process at all, and not being able to tell must never get a live viewer's record removed.
fn lives(listed: Option<ProcessStatus>, exists: impl FnOnce() -> Option<bool>) -> bool {
    match listed {
        Some(status) => status != ProcessStatus::Zombie,
        None => exists().unwrap_or(true),
    }
}

/// The process and its ancestors, the nearest first.
pub fn lineage(pid: u32) -> Vec<Process> {
    let fields = ProcessRefreshKind::nothing()
        .with_cmd(UpdateKind::Always)
        .with_exe(UpdateKind::Always);
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let listed = |pid| {
        let process = find(&mut system, Pid::from_u32(pid), fields)?;
        Some((summary(process), process.parent().map(Pid::as_u32)))
    };
    climb(pid, listed, os::parent_of_hidden)
}

/// The same without the process itself.
pub fn ancestors(pid: u32) -> Vec<Process> {
    lineage(pid).into_iter().skip(1).collect()
}

/// Goes on past a process whose details are closed to us, as root's `login` is in a Mac's terminals.
fn climb(
    pid: u32,
    mut listed: impl FnMut(u32) -> Option<(Process, Option<u32>)>,
    parent_of_hidden: impl Fn(u32) -> Option<u32>,
) -> Vec<Process> {
    let (mut next, mut lineage) = (Some(pid), Vec::new());
    while let Some(pid) = next.filter(|_| lineage.len() < MAX_ANCESTORS) {
        let (process, parent) = listed(pid).unzip();
        next = parent.flatten().or_else(|| parent_of_hidden(pid));
        let unnamed = next.map(|_| Process {
            pid,
            ..Process::default()
        });
        lineage.extend(process.or(unnamed));
    }
    lineage
}

/// The process, and whether it is this user's.
pub fn describe(pid: u32) -> Option<(Process, bool)> {
    let fields = ProcessRefreshKind::nothing()
        .with_cmd(UpdateKind::Always)
        .with_exe(UpdateKind::Always)
        .with_user(UpdateKind::Always);
    let mut system = System::new().ok()?;
    let own = find(&mut system, Pid::from_u32(std::process::id()), fields)?
        .user_id()
        .cloned();
    let process = find(&mut system, Pid::from_u32(pid), fields)?;
    Some((
        summary(process),
        own.is_some() && process.user_id() == own.as_ref(),
    ))
}

/// When it started, in Unix milliseconds. That is up to 2 s early, as systems round it down.
pub fn started(pid: u32) -> Option<u64> {
    let mut system = System::new().ok()?;
    let process = find(
        &mut system,
        Pid::from_u32(pid),
        ProcessRefreshKind::nothing(),
    )?;
    Some(process.start_time() * 1000)
}

/// The agent that started this shim, and its working directory. That is the shim's parent, or the
/// first ancestor past the wrappers that were started in the same folder.
pub fn agent(shim: u32) -> Option<(u32, String)> {
    let mut above = ancestors(shim).into_iter();
    let mut agent = above.next()?;
    let folder = working_directory(agent.pid)?;
    for parent in above {
        let passes_on = is_wrapper(&agent) || os::has_same_input(agent.pid, shim);
        if !passes_on || working_directory(parent.pid).as_ref() != Some(&folder) {
            break;
        }
        agent = parent;
    }
    Some((agent.pid, folder))
}

/// Runs `tabmux` for this home, with little else of the environment, as an agent's holds its API keys.
pub fn own_command(program: &Path, home: &Home) -> Command {
    let kept = os::KEPT_VARIABLES
        .iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.env_clear().envs(kept);
    command.envs(home.custom.iter().map(|folder| (HOME_VARIABLE, folder)));
    command
}

/// The path of a process's program, and its values of these variables.
pub fn program_and_variables(pid: u32, names: &[&str]) -> Option<(PathBuf, Vec<(String, String)>)> {
    let fields = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    let mut system = System::new().ok()?;
    let process = find(
        &mut system,
        Pid::from_u32(pid),
        fields.with_environ(UpdateKind::Always),
    )?;
    let variables = process
        .environ()
        .iter()
        .filter_map(|it| it.to_str()?.split_once('='));
    let wanted = variables.filter(|(name, _)| names.contains(name));
    let wanted = wanted.map(|(name, value)| (name.to_owned(), value.to_owned()));
    Some((process.exe()?.to_owned(), wanted.collect()))
}

/// The folder that a process is in, unless that can't be read or has been deleted.
pub fn working_directory(pid: u32) -> Option<String> {
    os::quick_working_directory(pid).unwrap_or_else(|| {
        let fields = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
        // Windows ends it with a separator.
        let folder: PathBuf = find(&mut System::new().ok()?, Pid::from_u32(pid), fields)?
            .cwd()?
            .components()
            .collect();
        Some(folder.to_string_lossy().into_owned())
    })
}

fn summary(process: &sysinfo::Process) -> Process {
    Process {
        pid: process.pid().as_u32(),
        name: process.name().to_string_lossy().into_owned(),
        exe: process
            .exe()
            .map(|exe| exe.to_string_lossy().into_owned())
            .unwrap_or_default(),
        args: process
            .cmd()
            .iter()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect(),
    }
}

fn find(system: &mut System, pid: Pid, fields: ProcessRefreshKind) -> Option<&sysinfo::Process> {
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        fields.without_tasks(),
    );
    system.process(pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_is_not_listed_has_ended_only_if_the_system_says_so() {
        assert!(lives(None, || Some(true)) && lives(None, || None));
        assert!(!lives(None, || Some(false)));
        assert!(!lives(Some(ProcessStatus::Zombie), || Some(true)));
        assert!(is_running(std::process::id()) && !is_running(u32::MAX));
    }

    #[test]
    fn the_climb_passes_ancestors_whose_details_are_closed() {
        let listed = |pid| {
            let (name, parent) = match pid {
                5 => ("zsh", Some(4)),
                4 => ("login", None),
                2 => ("Terminal", Some(1)),
                _ => return None,
            };
            let process = Process {
                pid,
                name: name.into(),
                ..Process::default()
            };
            Some((process, parent))
        };
        let names = |lineage: Vec<Process>| Vec::from_iter(lineage.into_iter().map(|p| p.name));
        assert_eq!(
            names(climb(5, listed, |pid| (pid > 1).then(|| pid - 1))),
            ["zsh", "login", "", "Terminal"]
        );
        assert_eq!(names(climb(5, listed, |_| None)), ["zsh", "login"]);
    }
}
