//! The viewer that `--open` starts, which must stop with the session however the session ends.
//!
//! A shim that is killed outright runs no code, so a second copy of this program, the keeper, stands
//! between it and the viewer. The keeper's stdin is a pipe that only the shim holds, and the end of
//! that pipe is its sign to stop the viewer.

use std::io::{self, PipeReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use tabmux_proto::os::unobtrusive;

use crate::args::{KEEPER_FLAG, Viewer};
use crate::{os, stdio};

const PORTS: std::ops::Range<u16> = 8765..8865;
/// How long a viewer has to remove its record before it is killed.
const STOPS_WITHIN: Duration = Duration::from_secs(3);
/// How much of the end of its output the agent is given.
const TAIL: usize = 4 << 10;
/// A browser that it opened may hold its pipe open for good.
const DRAINS_WITHIN: Duration = Duration::from_millis(500);

enum Event {
    SessionEnded,
    Exited(io::Result<ExitStatus>),
}

/// The last lines of a viewer's output.
#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    /// The start of the line that is arriving has been dropped.
    is_cut: bool,
}

impl Tail {
    /// Whole lines go, as the rest of one could no longer be told to hold a secret.
    fn push(&mut self, more: &[u8]) {
        self.bytes.extend(more);
        let excess = self.bytes.len().saturating_sub(TAIL);
        if excess > 0 || self.is_cut {
            let end = self.bytes[excess..].iter().position(|&byte| byte == b'\n');
            self.is_cut = end.is_none();
            self.bytes
                .drain(..end.map_or(self.bytes.len(), |end| excess + end + 1));
        }
    }
}

/// Runs the keeper, with this shim's own flags, and returns why the viewer is no longer running.
pub fn open() -> String {
    let run = || {
        let mut command = Command::new(env::current_exe()?);
        command
            .args(env::args_os().skip(1))
            .arg(KEEPER_FLAG)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        // In a group of its own, it outlives a signal to the shim's.
        let mut keeper = os::in_own_group(unobtrusive(&mut command)).spawn()?;
        let _open_until_we_exit = keeper.stdin.take();
        io::Result::Ok(String::from_utf8_lossy(&keeper.wait_with_output()?.stdout).into_owned())
    };
    match run() {
        Ok(reason) if reason.is_empty() => "its keeper was killed".to_owned(),
        reason => reason.unwrap_or_else(|error| format!("its keeper did not start ({error})")),
    }
}

/// The keeper's `main`. It prints why the viewer ended, and then its last lines.
pub fn keep(viewer: &Viewer) {
    os::take_children_along();
    let (sender, events) = mpsc::channel();
    let session_ended = sender.clone();
    thread::spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        let _ = session_ended.send(Event::SessionEnded);
    });
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let mut ports = PORTS.filter(is_free);
    let reason = loop {
        let Some(port) = viewer.port.or_else(|| ports.next()) else {
            break "no port from 8765 is free".to_owned();
        };
        match run(viewer, port, &sender, &events) {
            Ok(None) => return,
            // Another session took the port between our look and the viewer's start.
            Ok(Some((status, _)))
                if !status.success() && viewer.port.is_none() && !is_free(&port) => {}
            Ok(Some((status, tail))) => {
                break format!("`{}` exited ({status})\n{tail}", viewer.command[0]);
            }
            Err(error) => break format!("`{}` can't be run ({error})", viewer.command[0]),
        }
    };
    let _ = write!(io::stdout(), "{reason}");
}

/// Gives its status and the end of its output. `None` means that the session ended first.
fn run(
    viewer: &Viewer,
    port: u16,
    sender: &Sender<Event>,
    events: &Receiver<Event>,
) -> io::Result<Option<(ExitStatus, String)>> {
    let (output, writer) = io::pipe()?;
    let mut command = Command::new(&viewer.command[0]);
    command
        .args(&viewer.command[1..])
        .args(["--port", &port.to_string()])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let mut child = os::in_own_group(unobtrusive(&mut command)).spawn()?;
    // It holds our copies of the pipe, which would never end.
    drop(command);
    let tail = copy_to_log(output);
    let (group, exited) = (child.id(), sender.clone());
    thread::spawn(move || exited.send(Event::Exited(child.wait())));
    let status = match events.recv() {
        Ok(Event::Exited(status)) => Some(status?),
        _ => None,
    };
    // Whatever it started goes too, even if it has exited itself.
    os::stop_group(group, STOPS_WITHIN);
    let tail = tail();
    Ok(status.map(|status| (status, tail)))
}

/// Passes the viewer's output on to stderr. The function that it gives waits for the rest, and returns the last of it.
fn copy_to_log(mut output: PipeReader) -> impl FnOnce() -> String {
    let tail = Arc::new(Mutex::new(Tail::default()));
    let (kept, (copying, ended)) = (tail.clone(), mpsc::channel::<()>());
    thread::spawn(move || {
        let (mut buffer, mut log) = ([0; 4096], stdio::Stream::new(io::stderr()));
        while let Ok(count @ 1..) = output.read(&mut buffer) {
            if let Ok(mut kept) = kept.lock() {
                kept.push(&buffer[..count]);
            }
            let _ = log.as_mut().map(|log| log.send(&buffer[..count]));
        }
        drop(copying);
    });
    move || {
        let _ = ended.recv_timeout(DRAINS_WITHIN);
        let tail = tail
            .lock()
            .map(|tail| String::from_utf8_lossy(&tail.bytes).into_owned());
        tail.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::{TAIL, Tail};

    #[test]
    fn no_part_of_a_line_that_is_too_long_is_kept() {
        let long = format!("first\ntoken={}", "s".repeat(TAIL + 100));
        for (after, kept) in [("", ""), ("\n", ""), ("\nlast\nwords", "last\nwords")] {
            for size in [1, 1000, TAIL] {
                let (mut tail, output) = (Tail::default(), format!("{long}{after}"));
                output.as_bytes().chunks(size).for_each(|it| tail.push(it));
                assert_eq!(String::from_utf8_lossy(&tail.bytes), kept);
            }
        }
    }
}
