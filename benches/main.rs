//! The end-to-end benchmark of the release binaries, beside the peer and the floor.
//! `docs/performance.md` has the method. A word on the command line picks the parts that have it in their names.

#[cfg(target_os = "linux")]
#[path = "../tests/harness/mod.rs"]
mod harness;
#[cfg(target_os = "linux")]
#[path = "."]
mod linux {
    mod browser;
    mod chromium;
    mod crowds;
    pub mod floor;
    pub mod measures;
    mod projects;
    mod remote;
    mod report;
    mod subject;
}

#[cfg(target_os = "linux")]
fn main() {
    match &std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect::<Vec<_>>()[..]
    {
        [role, careful, socket] if role == "floor-shim" => {
            linux::floor::shim(socket, careful == "true")
        }
        [role, careful, socket, port] if role == "floor-broker" => {
            linux::floor::broker(socket, port, careful == "true")
        }
        words => linux::measures::run(words),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("The benchmark reads /proc, and so runs only on Linux.");
}

/// The harness lets the tests validate each message, which here would only be measured.
#[cfg(target_os = "linux")]
fn check_message(_revision: &str, _method: Option<&str>, _message: &serde_json::Value) {}
