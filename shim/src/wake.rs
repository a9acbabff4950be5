//! `--wake`: the hook that Claude Code runs in the background while it is idle.

use std::io::{self, Write};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};
use std::{env, thread};

use interprocess::local_socket::Stream;
use tabmux_proto::WAKE;
use tabmux_proto::frame::{self, Frame};
use tabmux_proto::greeting::{self, Admission};
use tabmux_proto::home::Home;

/// How long to look for a broker. The session's own shim starts one in far less.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(200);

/// Exit status 2 starts a turn, in which the model reads our stderr. So no failure is ever told.
pub fn run() -> ExitCode {
    if !is_in_background() || !await_comment() {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "{WAKE}");
    ExitCode::from(2)
}

/// `claude -p` and the SDKs wait for a hook to end, and so may another agent that reads the same settings.
fn is_in_background() -> bool {
    env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| !entry.starts_with("sdk"))
}

fn await_comment() -> bool {
    let Ok(home) = Home::find() else {
        return false;
    };
    let mut last_linked = Instant::now();
    while last_linked.elapsed() < PATIENCE {
        if let Some(link) = connect(&home) {
            if let Some(is_woken) = ask(&link) {
                return is_woken;
            }
            last_linked = Instant::now();
        }
        thread::sleep(PAUSE);
    }
    false
}

/// An older broker counts as none, as the session's shim is about to replace it.
fn connect(home: &Home) -> Option<Stream> {
    let link = home.connect().ok()??;
    match greeting::greet(&link, None).ok()? {
        Admission::Welcome(broker) => broker.check_version().ok().map(|()| link),
        Admission::Refused { .. } => None,
    }
}

/// `None` if the broker went away without an answer.
fn ask(mut link: &Stream) -> Option<bool> {
    let note = format!(r#"{{"command":"awaitComment","pid":{}}}"#, process::id());
    link.write_all(&Frame::Note(note.as_bytes()).encode())
        .ok()?;
    match Frame::decode(&frame::read_body(&mut link).ok()?).ok()? {
        Frame::Note(answer) => Some(answer == br#"{"Ok":true}"#),
        _ => None,
    }
}
