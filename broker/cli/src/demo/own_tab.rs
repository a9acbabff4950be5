//! The part of the demo in which a session opens a tab of its own, and clicks in it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::print::say;
use crate::session::Session;

const PAGE: &str = r#"<!doctype html><title>Shop</title><p id="cart">The cart is empty.</p>
<button onclick="cart.textContent = 'The cart has 1 tea.'">Add tea</button>"#;

/// Serves the page until the demo ends, and gives its origin.
pub fn serve() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let origin = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        // A browser opens connections that it may never use.
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(&stream));
        }
    });
    Ok(origin)
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let mut head = BufReader::new(stream).lines().map_while(Result::ok);
    head.find(String::is_empty);
    write!(
        stream,
        "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{PAGE}"
    )
}

/// Fails where no browser is installed, with what to install.
pub fn show(mut session: Session, origin: &str) -> Result<()> {
    let click = json!({ "steps": [{ "action": "click", "target": "Add tea" }] });
    for (tool, args) in [("page_open", json!({ "url": origin })), ("page_act", click)] {
        super::interruption::check()?;
        let began = Instant::now();
        let answer = session.call(tool, &args)?;
        ensure!(!answer.is_error, "{}", answer.text);
        say(format!("   {tool} {args} ({})", super::took(began)));
        // The rest tells an agent that this is a page's data.
        let is_tag = |line: &&str| line.contains("untrusted-");
        let inside = answer.text.lines().skip_while(|line| !is_tag(line)).skip(1);
        for line in inside.take_while(|line| !is_tag(line)) {
            say(format!("     {line}"));
        }
    }
    Ok(())
}
