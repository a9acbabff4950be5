//! The SOCKS proxy through which a project's tabs make every connection.
//!
//! The browser's own interception misses WebSockets, and goes by names that a page can choose. Here
//! a connection is judged by where it really leads, whichever page, frame or worker made it.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tabmux_core::model::{Doubt, Project, Served};
use tabmux_core::text::label;
use tabmux_daemon::{addresses, os};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;

use crate::bounds;
use crate::task::Task;

const CONNECTED: [u8; 10] = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];
const BUFFER: usize = 32 << 10;
/// Accepting fails for a time when too many files are open, and when a peer gives up first.
pub const ACCEPT_AGAIN: Duration = Duration::from_millis(50);

/// It stops listening when it is dropped.
pub struct Gate {
    pub port: u16,
    rules: Rc<Rules>,
    _accepting: Task,
}

struct Rules {
    project: Project,
    /// Those that the broker listens on. No page here may turn up as a tab of one.
    own_ports: Vec<u16>,
    last_failure: RefCell<String>,
}

impl Gate {
    pub async fn open(project: &Project, own_ports: Vec<u16>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, project) = (listener.local_addr()?.port(), project.clone());
        let rules = Rc::new(Rules {
            project,
            own_ports,
            last_failure: RefCell::default(),
        });
        let its = rules.clone();
        let accepting = Task::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((browser, _)) => drop(spawn_local(its.clone().pass(browser))),
                    Err(_) => tokio::time::sleep(ACCEPT_AGAIN).await,
                }
            }
        });
        Ok(Self {
            port,
            rules,
            _accepting: accepting,
        })
    }

    /// Why the last connection failed. The browser says only that the proxy did not make it.
    pub fn last_failure(&self) -> String {
        self.rules.last_failure.borrow().clone()
    }
}

impl Rules {
    async fn pass(self: Rc<Self>, mut browser: TcpStream) -> Result<()> {
        browser.set_nodelay(true)?;
        // Another user could otherwise pass for this one.
        ensure!(os::is_own_connection(&browser).await?);
        let (host, port) = read_request(&mut browser).await?;
        let connected = self.connect(&host, port).await;
        let mut server = connected.inspect_err(|why| {
            self.last_failure
                .replace(format!("{}:{port} {why:#}", label(&host, 100)));
        })?;
        server.set_nodelay(true)?;
        browser.write_all(&CONNECTED).await?;
        copy_bidirectional_with_sizes(&mut browser, &mut server, BUFFER, BUFFER).await?;
        Ok(())
    }

    async fn connect(&self, host: &str, port: u16) -> Result<TcpStream> {
        let name = host.trim_end_matches('.');
        let mut listeners = Vec::new();
        let server = match name == "localhost" || name.ends_with(".localhost") {
            true => {
                listeners = bounds::listeners_on(port).await;
                addresses::connect(port, &listeners)
                    .await
                    .context("has no server")?
            }
            false => TcpStream::connect((host, port))
                .await
                .context("can't be reached")?,
        };
        let address = server.peer_addr()?.ip().to_canonical();
        if address.is_loopback() || address == server.local_addr()?.ip().to_canonical() {
            ensure!(!self.own_ports.contains(&port), "is tabmux's own");
            // It was not looked up by name, or has only just started.
            if listeners.is_empty() {
                listeners = bounds::listeners_on(port).await;
            }
            let is_barred = match bounds::served_by(listeners, Some(address)) {
                Served::From(it) => {
                    !self.project.owns(&it.project) && self.project.is_sibling(&it.project)
                }
                served => served.doubt() == Some(Doubt::SeveralServers),
            };
            ensure!(!is_barred, "is another worktree's server");
        }
        Ok(server)
    }
}

/// The browser offers one method, with no password, and always gives the host as text.
async fn read_request(browser: &mut TcpStream) -> Result<(String, u16)> {
    let (mut greeting, mut head) = ([0; 3], [0; 5]);
    browser.read_exact(&mut greeting).await?;
    ensure!(greeting == [5, 1, 0]);
    browser.write_all(&[5, 0]).await?;
    browser.read_exact(&mut head).await?;
    ensure!(head[..4] == [5, 1, 0, 3]);
    let mut host = vec![0; head[4].into()];
    browser.read_exact(&mut host).await?;
    Ok((String::from_utf8(host)?, browser.read_u16().await?))
}
