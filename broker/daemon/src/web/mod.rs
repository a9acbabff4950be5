//! Everything on a TCP port: admitting pages, WebSockets, and the broker's own pages.

pub(crate) mod accept;
mod assets;
mod bundle;
pub mod extension;
mod extension_socket;
mod frames;
mod http;
mod proof;
mod response;
pub mod script;
mod source;
pub(crate) mod status_page;
mod tab;
