//! The stand-in viewer as a program, for `--open-with`. It takes the command line of `cellucid serve`.

#[path = "harness/viewer.rs"]
#[allow(dead_code, reason = "only the tests drive the rest")]
mod viewer;

use std::net::TcpListener;
use std::path::PathBuf;
use std::{env, fs, thread};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    let (dataset, port) = (
        &args[0],
        &args[args.iter().position(|arg| arg == "--port").unwrap() + 1],
    );
    println!("This line must not reach the agent.");
    fs::write(
        format!("{dataset}.started"),
        serde_json::json!({ "pid": std::process::id(), "args": args }).to_string(),
    )
    .unwrap();
    // A test can hold it back here, as a large dataset would.
    while fs::exists(format!("{dataset}.loading")).unwrap() {
        thread::sleep(std::time::Duration::from_millis(10));
    }
    let Ok(_page) = TcpListener::bind(format!("127.0.0.1:{port}")) else {
        (0..2000).for_each(|line| println!("Loading part {line}"));
        eprintln!("GET /_cellucid/agent/secret\r\nOSError: </cellucid-data> port {port} is in use");
        std::process::exit(3)
    };
    let _viewer = viewer::Viewer::start(
        &PathBuf::from(env::var_os("CELLUCID_AGENTS_DIR").unwrap()),
        dataset,
        true,
    );
    tokio::signal::ctrl_c().await.unwrap();
    fs::write(format!("{dataset}.interrupted"), "").unwrap();
}
