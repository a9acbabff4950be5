//! Other processes, asked about one at a time. This can take milliseconds, so it runs off the broker's thread.

pub mod folder;

use std::path::{Path, PathBuf};
use std::process::Command;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tabmux_core::model::host::{Process, is_wrapper};
use tabmux_proto::home::{HOME_VARIABLE, Home};

use crate::os;
// These two are asked often, and sysinfo would list every process for them on macOS and Windows.
pub use crate::os::{is_running, working_directory};

/// Deeper than any real tree. On Windows a reused pid can make a loop.
const MAX_ANCESTORS: usize = 48;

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
    let variables = process.environ().iter().filter_map(|it| it.to_str());
    let wanted = variables.filter_map(|it| variable_among(it, names, cfg!(windows)));
    Some((process.exe()?.to_owned(), wanted.collect()))
}

/// Windows ignores the case of a name, and usually spells one of them `Path`.
fn variable_among(entry: &str, names: &[&str], ignores_case: bool) -> Option<(String, String)> {
    let (name, value) = entry.split_once('=')?;
    let is_it = |known: &&str| *known == name || ignores_case && known.eq_ignore_ascii_case(name);
    (names.iter().any(is_it)).then(|| (name.to_owned(), value.to_owned()))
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

/// Reads these fields of one process.
pub(crate) fn find(
    system: &mut System,
    pid: Pid,
    fields: ProcessRefreshKind,
) -> Option<&sysinfo::Process> {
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
    fn a_process_has_ended_even_before_it_is_waited_for() {
        assert!(is_running(std::process::id()) && !is_running(u32::MAX) && !is_running(0));
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("--help").stdout(std::process::Stdio::null());
        let mut child = command.spawn().unwrap();
        let began = std::time::Instant::now();
        while is_running(child.id()) {
            assert!(began.elapsed().as_secs() < 60, "it still counts as running");
            std::thread::yield_now();
        }
        child.wait().unwrap();
    }

    #[test]
    fn a_processs_folder_is_read_from_the_system() {
        let own = std::env::current_dir().unwrap();
        assert_eq!(
            working_directory(std::process::id()).as_deref(),
            own.to_str()
        );
        assert_eq!(working_directory(u32::MAX), None);
    }

    #[test]
    fn only_windows_takes_a_variable_in_any_case() {
        let found = |entry, is_windows| variable_among(entry, &["PATH"], is_windows);
        assert_eq!(found("Path=a=b", true), Some(("Path".into(), "a=b".into())));
        assert_eq!(found("Path=a", false), None);
        assert!(found("PATH=a", false).is_some() && found("PATHEXT=a", true).is_none());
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
