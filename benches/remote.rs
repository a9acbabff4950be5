//! A call from an attached machine, beside plain ssh's round trip on the same connection settings.
//!
//! A call crosses the link once, so what tabmux adds is constant, and the goal holds on any link whose
//! round trip is over about three times that.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::report::{percentile, row, time};
use super::subject::{Session, Subject};
use crate::harness::*;

const ROUNDS: usize = 20;

/// It logs in as this user, to an sshd of its own on loopback.
pub fn run() {
    let (mut here, far) = (Subject::start(None), World::new());
    let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin";
    let found = std::env::split_paths(&path).map(|folder| folder.join("sshd"));
    let Some(sshd) = found.into_iter().find(|sshd| sshd.is_file()) else {
        return println!("| The call over ssh is skipped, as there is no sshd | | | | | |");
    };
    let key = far.root.join("key").display().to_string();
    let keygen = Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f", &key])
        .status();
    assert!(keygen.unwrap().success());
    let port = far.relay_port() + 2;
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\n"
    );
    let mut sshd = Command::new(sshd)
        .arg("-Df")
        .arg(far.write("sshd_config", config))
        .spawn()
        .unwrap();
    eventually("sshd listens", || {
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
    let ssh = format!(
        "ssh -F /dev/null -i {key} -p {port} -oUserKnownHostsFile=/dev/null -oStrictHostKeyChecking=no -oLogLevel=error 127.0.0.1"
    );
    let ssh: Vec<String> = ssh.split(' ').map(String::from).collect();

    let home = format!("TABMUX_HOME={}", far.root.join("home").display());
    let way_in = [&ssh[..], &["env".into(), home]].concat();
    let link = Attached::start(here.world.attach_command(&[], &way_in).env("PATH", &path));
    here.add_hub_tab("fill");
    here.sessions
        .push(Session::open(&mut far.shim_command(&[])));
    here.await_tool("fill");
    let mut echo = Command::new(&ssh[0])
        .args(&ssh[1..])
        .arg("cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut echoed = BufReader::new(echo.stdout.take().unwrap());
    let mut round_trip = || {
        let began = Instant::now();
        echo.stdin
            .as_ref()
            .unwrap()
            .write_all(&[&[b'x'; 127][..], b"\n"].concat())
            .unwrap();
        echoed.skip_until(b'\n').unwrap();
        began.elapsed()
    };

    let mut times = [const { Vec::new() }; 3];
    for round in 0..=ROUNDS {
        for (which, times) in times.iter_mut().enumerate() {
            let once = |_| match here.sessions.get_mut(which) {
                Some(session) => session.call("fill", 32),
                None => round_trip(),
            };
            times.extend((0..250).map(once).filter(|_| round > 0));
        }
    }
    let [local, remote, plain] = times.map(|mut times| percentile(&mut times, 50));
    let floor = format!("{}; a local call, {}", time(plain), time(local));
    row(
        "Small call over ssh on loopback",
        [Some(time(remote)), None, Some(floor)],
        "1.3 times ssh's round trip",
        Some(remote <= plain.mul_f64(1.3)),
    );
    drop((here, link, echo.stdin.take()));
    let _ = (echo.wait(), sshd.kill(), sshd.wait());
}
