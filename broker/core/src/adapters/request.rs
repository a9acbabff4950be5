//! What a page asks of a port.

use crate::json::Private;
use crate::model::{Origin, Served, SocketId};

/// An HTTP request from a page in this user's browser.
#[derive(Debug)]
pub struct PageRequest {
    /// The `KIND` of the adapter that the port belongs to.
    pub kind: &'static str,
    pub port: u16,
    pub origin: Origin,
    /// Where a page of that origin comes from now.
    pub served: Served,
    /// It comes from the paired extension, which has the origin from the browser.
    pub is_extension: bool,
    /// The extension has connected it only as a dev server's page, and not by its origin.
    pub needs_project: bool,
    pub purpose: Purpose,
}

/// What a page is asking for.
#[derive(Debug, PartialEq)]
pub enum Purpose {
    /// `GET /hello`.
    Hello,
    /// A WebSocket, which offers these subprotocols.
    Socket(SocketId, Private<Vec<String>>),
    /// Anything else, such as a preflight.
    Other,
}
