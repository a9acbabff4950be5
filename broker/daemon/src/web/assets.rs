//! The files that the hub serves. None holds anything about this user, so any visitor may have them.

use super::response::{Response, typed};
use super::{bundle, script};
use crate::config::Config;

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
                      connect-src 'self' http://127.0.0.1:* ws://127.0.0.1:*; base-uri 'none'; frame-ancestors 'none'";

/// Keeps other sites from framing our pages or loading their files.
const PRIVATE: &[(&str, &str)] = &[
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];
const PUBLIC: &[(&str, &str)] = &[
    ("access-control-allow-origin", "*"),
    ("cross-origin-resource-policy", "cross-origin"),
];

/// The file at this path, as the hub on `port` serves it.
pub fn find(path: &str, port: u16) -> Option<Response> {
    let file = match path {
        "/tabmux.js" => return Some(page_script(port)),
        "/demo" => "/demo/demo.html",
        "/status" => "/status/status.html",
        file => file,
    };
    let text = bundle::file(file)?;
    let content_type = match file.rsplit('.').next()? {
        "html" => HTML,
        "css" => STYLE,
        "js" => SCRIPT,
        _ => return None,
    };
    Some(typed(content_type, text.into(), PRIVATE))
}

/// The served copy connects to the hub that served it.
fn page_script(port: u16) -> Response {
    let line = |port: u16| format!("const HUB_PORT = {port};");
    let text = script::text().replacen(&line(Config::default().hub_port), &line(port), 1);
    typed(SCRIPT, text.into(), PUBLIC)
}
