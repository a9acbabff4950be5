//! Everything on a TCP port: admitting pages, WebSockets, and the broker's own pages.

pub(crate) mod accept;
mod admission;
mod assets;
mod bundle;
pub mod extension;
mod frames;
pub(crate) mod http;
mod proof;
mod response;
pub mod script;
pub(crate) mod status_page;
mod tab;

pub(crate) use self::admission::next_socket;
