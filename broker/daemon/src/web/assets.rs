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
/// Any page may frame the comment box. It shows that page's own project's, and nothing can be read out of it.
const FRAMED: &[(&str, &str)] = &[
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self' ws://127.0.0.1:*; base-uri 'none'",
    ),
    ("cross-origin-embedder-policy", "require-corp"),
    ("cross-origin-resource-policy", "cross-origin"),
];
const PUBLIC: &[(&str, &str)] = &[
    ("access-control-allow-origin", "*"),
    ("cross-origin-resource-policy", "cross-origin"),
];

/// The file at this path, as the hub on `port` serves it.
pub fn find(path: &str, port: u16) -> Option<Response> {
    let file = match path {
        "/tabmux.js" => return Some(page_script(port)),
        "/box" => return Some(typed(HTML, bundle::file("/box/box.html")?.into(), FRAMED)),
        "/box.js" => {
            return Some(typed(
                SCRIPT,
                bundle::join("/box/at-hub.js").into(),
                PRIVATE,
            ));
        }
        "/box.css" => return Some(typed(STYLE, box_style().into(), PRIVATE)),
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

pub fn box_style() -> String {
    String::from_iter(
        ["/pages.css", "/box/box.css"]
            .into_iter()
            .flat_map(bundle::file),
    )
}

/// The served copy connects to the hub that served it.
fn page_script(port: u16) -> Response {
    let line = |port: u16| format!("const HUB_PORT = {port};");
    let text = script::text().replacen(&line(Config::default().hub_port), &line(port), 1);
    typed(SCRIPT, text.into(), PUBLIC)
}
