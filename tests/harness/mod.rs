//! A world of its own for each test, and the agents, tabs and viewers that act in it.

#![allow(
    dead_code,
    unused_imports,
    reason = "the tests and the benchmark each use a part"
)]

mod agent;
mod attached;
mod http;
mod link;
mod process;
mod tab;
#[cfg(target_os = "linux")]
pub mod usage;
pub mod viewer;
mod world;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::agent::{Agent, LATEST, OWN_TAB_TOOLS, REVISIONS, error_of, text_of};
pub use self::attached::Attached;
pub use self::http::{Reply, get, http};
pub use self::link::{answer_to, call_line, line_frame};
pub use self::process::{is_running, kill, programs_in};
pub use self::tab::{Call, Kind, Tab, read_tool, write_tool};
pub use self::viewer::Viewer;
pub use self::world::{ORIGIN, RAWGRID, Ran, World};

/// Only ever reached by a test that is failing.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for a state that no event announces.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((began.elapsed() / 4).min(Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
}

/// One string field of each item.
pub fn column(list: &Value, key: &str) -> Vec<String> {
    items(list)
        .iter()
        .map(|item| item[key].as_str().unwrap().to_owned())
        .collect()
}

/// For a test that holds hundreds of pipes or sockets itself.
pub fn raise_own_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(maximum.unwrap_or(u64::MAX).min(10_240)),
                maximum,
            },
        )
        .unwrap();
    }
}
