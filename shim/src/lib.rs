//! The stdio end of a session: it connects to the broker or starts one, forwards lines, and resumes.
//!
//! This is the part that is paid for per session, so it is two blocking threads and knows no MCP.

mod args;
mod connect;
mod forward;
mod ledger;
mod stdio;
mod viewer;
mod wake;

#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
#[allow(unsafe_code)]
mod os;

use std::convert::Infallible;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::SystemTime;
use std::{env, fmt, thread};

use tabmux_proto::greeting::{Flags, SHARED_VARIABLES, SessionHello, ViewerNews};
use tabmux_proto::home::Home;

use crate::args::Invocation;
use crate::connect::Connector;

pub fn main() -> ExitCode {
    match args::parse(env::args_os().skip(1)) {
        Ok(Invocation::Print(text)) => {
            let _ = writeln!(io::stdout(), "{text}");
            ExitCode::SUCCESS
        }
        Ok(Invocation::Keeper(viewer)) => {
            viewer::keep(&viewer);
            ExitCode::SUCCESS
        }
        Ok(Invocation::Wake) => wake::run(),
        Ok(Invocation::Session(flags, workspace)) => {
            let Err(error) = run(flags, workspace);
            give_up(error)
        }
        Err(error) => {
            warn(format_args!("{error}; see tabmux-shim --help"));
            ExitCode::from(2)
        }
    }
}

fn run(flags: Flags, workspace: Option<String>) -> io::Result<Infallible> {
    let opens_viewer = flags.open.is_some();
    os::keep_no_large_buffers();
    os::end_with_agent();
    let hello = SessionHello {
        id: String::new(),
        pid: std::process::id(),
        cwd: workspace.unwrap_or_else(|| {
            let own = env::current_dir().unwrap_or_default();
            own.to_string_lossy().into_owned()
        }),
        started_at: SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis() as u64,
        terminal: os::has_terminal(),
        env: SHARED_VARIABLES
            .iter()
            .filter_map(|&name| Some((name.to_owned(), env::var(name).ok()?)))
            .collect(),
        flags,
    };
    let mut connector = Connector::new(Home::find()?, hello);
    let mut link = connector.first()?;
    let session = forward::Session::start();
    if opens_viewer {
        thread::spawn(|| session.tell(&ViewerNews::Exited(viewer::open())));
    }
    loop {
        let checkpoint = session.serve(link);
        link = connector.again(&checkpoint);
    }
}

/// Unlike `eprintln!`, this survives an agent that has closed our stderr.
fn warn(message: impl fmt::Display) {
    let line = format!("tabmux-shim: {message}\n");
    let _ = stdio::Stream::new(io::stderr()).and_then(|mut stderr| stderr.send(line.as_bytes()));
}

/// Ends a session that its agent has not ended in order.
fn give_up(why: impl fmt::Display) -> ! {
    warn(why);
    std::process::exit(1)
}
