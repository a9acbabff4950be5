//! `tabmux bridge`: stands in for this machine's broker, and carries each shim's link to the
//! computer that has attached it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use interprocess::local_socket::tokio::Stream;
use tabmux_core::json;
use tabmux_core::model::{ATTACHED, Machine};
use tabmux_core::status::{BrokerStatus, SessionStatus, SessionView, Status};
use tabmux_core::text::{label, timestamp};
use tabmux_proto::frame::{self, Frame};
use tabmux_proto::greeting::{Admission, Farewell, SessionHello, Welcome};
use tabmux_proto::home::Home;
use tokio::io::{AsyncWriteExt, BufReader, copy_buf, split};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::handshake::{self, Answer, Hello, VERSIONS, Verdict};
use super::tunnel::{self, CHUNK, Mode, Opener};
use super::whereabouts::Follower;
use super::{MAX_NAME, host_name};
use crate::blocking::blocking;
use crate::clock::TICK;
use crate::config::rules;
use crate::control::Command;
use crate::instance::{Files, Instance};
use crate::wire::{Peer, admit, read_body, write_note};
use crate::{os, serve, store};

/// How long a shim's welcome waits for the broker's own answer. After a second, a shim takes its
/// broker for hung.
const ADMISSION_WITHIN: Duration = Duration::from_millis(500);
const LINKS_END_WITHIN: Duration = Duration::from_secs(1);
const LINK_DOWN: &str = "the broker of the computer that has attached this machine does not answer";

struct Bridge {
    /// The name of the computer that has attached this machine.
    computer: String,
    tunnel: Opener,
    /// By their own ids.
    sessions: RefCell<BTreeMap<String, SessionView>>,
    told_to_leave: Notify,
}

/// Runs a bridge on stdin and stdout, and ends the process when it leaves. `make_way` has the
/// running broker leave, and gives the start lock.
pub fn run(home: Home, make_way: fn(&Home) -> Result<File>) -> Result<()> {
    os::raise_file_limit();
    serve::runtime()?.block_on(async {
        let mut signal = os::signals()?;
        let (reader, mut writer) = os::stdio()?;
        let mut reader = BufReader::with_capacity(CHUNK, reader);
        let hello = Hello {
            bridge: VERSIONS,
            version: tabmux_proto::VERSION.to_owned(),
            name: host_name(),
        };
        handshake::send(&mut writer, &hello).await?;
        let answer: Answer = handshake::receive(&mut reader)
            .await?
            .context("stdin has ended. The command must pass it on, as `docker exec -i` does")?;
        let computer = label(&answer.name, MAX_NAME);
        let taken = take_socket(&home, &answer.token, make_way);
        let verdict: Verdict = taken.as_ref().map(drop).map_err(|why| format!("{why:#}"));
        handshake::send(&mut writer, &verdict).await?;
        let Ok(mut instance) = taken else {
            std::process::exit(1)
        };
        store::remember(&home, ATTACHED, &json::text(&computer));

        let (tunnel, carry) = tunnel::new(reader, writer, Mode::Client, drop);
        let bridge = Rc::new(Bridge {
            computer,
            tunnel,
            sessions: RefCell::default(),
            told_to_leave: Notify::new(),
        });
        tokio::select! {
            _ = carry => {}
            _ = signal() => {}
            () = bridge.told_to_leave.notified() => {}
            () = listen(&bridge, &mut instance, &home) => {}
        }
        let _lock = instance.release();
        // Each link now ends by itself, after what had come for its shim.
        let ended = async {
            while !bridge.sessions.borrow().is_empty() {
                sleep(Duration::from_millis(2)).await;
            }
        };
        let _ = timeout(LINKS_END_WITHIN, ended).await;
        std::process::exit(0)
    })
}

/// The refusal of a command on an attached machine.
pub fn not_here(computer: &str) -> Error {
    anyhow!(
        "this machine is attached to {computer}, which has the tabs, the rules and the log; run the command there"
    )
}

fn take_socket(home: &Home, token: &str, make_way: fn(&Home) -> Result<File>) -> Result<Instance> {
    ensure!(
        !home.state.join(token).is_file(),
        "it shares this computer's state folder, so its sessions have this broker already. \
         To attach it, give it a home or a TABMUX_HOME of its own"
    );
    let _turn = make_way(home)?;
    Instance::acquire(home, false)?.context("another broker has started there meanwhile")
}

/// Returns if another broker may be taking over.
async fn listen(bridge: &Rc<Bridge>, instance: &mut Instance, home: &Home) {
    let mut checks = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            stream = instance.accept() => drop(spawn_local(bridge.clone().serve(stream))),
            _ = checks.tick() => {
                let home = home.clone();
                if instance.inspect(&blocking(move || Files::read(&home)).await).is_err() {
                    return;
                }
            }
        }
    }
}

impl Bridge {
    async fn serve(self: Rc<Self>, stream: Stream) -> io::Result<()> {
        let mut peer = Peer::meet(stream).await?;
        let welcome = match peer.welcome() {
            _ if peer.machine.is_some() => Err("this machine is attached itself".to_owned()),
            // No shim may replace it, whatever its release.
            welcome => welcome.map(|welcome| Welcome {
                managed: true,
                attached_to: Some(self.computer.clone()),
                ..welcome
            }),
        };
        match (welcome, peer.greeting.session.clone()) {
            (Err(reason), _) => peer.refuse(reason, false).await,
            (Ok(welcome), None) => self.serve_command(welcome, peer).await,
            (Ok(welcome), Some(hello)) => {
                let (checkpoint, _) = peer.checkpoint().await?;
                if let Err((reason, retry)) = self.enter(&hello) {
                    return peer.refuse(reason, retry).await;
                }
                let id = hello.id.clone();
                let ended = self.carry(hello, checkpoint, welcome, peer).await;
                self.sessions.borrow_mut().remove(&id);
                ended
            }
        }
    }

    /// Notes a session, or says why not and whether to try again.
    fn enter(&self, hello: &SessionHello) -> Result<(), (String, bool)> {
        let mut sessions = self.sessions.borrow_mut();
        if sessions.contains_key(&hello.id) {
            return Err((format!("session {} is connected already", hello.id), true));
        } else if sessions.len() >= Machine::MAX_SESSIONS {
            return Err((Machine::FULL.to_owned(), false));
        }
        // On a slow link, the broker's own refusal would come after our welcome.
        for app in &hello.flags.only {
            rules::app(app).map_err(|why| (format!("--only: {why}"), false))?;
        }
        let view = SessionView {
            id: hello.id.clone(),
            cwd: hello.cwd.clone(),
            pid: hello.pid,
            started_at: timestamp(Duration::from_millis(hello.started_at)),
            ..SessionView::default()
        };
        sessions.insert(hello.id.clone(), view);
        Ok(())
    }

    async fn carry(
        &self,
        hello: SessionHello,
        checkpoint: bytes::Bytes,
        welcome: Welcome,
        mut peer: Peer,
    ) -> io::Result<()> {
        let opening = [
            Frame::Greeting(&json::bytes(&peer.greeting)).encode(),
            Frame::Checkpoint(&checkpoint).encode(),
        ];
        let meeting = async {
            let follower = blocking(move || Follower::new(&hello, &checkpoint)).await;
            let mut stream = self.tunnel.open().await?;
            let opening = [opening.concat(), follower.note()].concat();
            stream.write_all(&opening).await.ok()?;
            let body = read_body(&mut stream).await.ok()?;
            let Frame::Admission(json) = Frame::decode(&body).ok()? else {
                return None;
            };
            Some((serde_json::from_slice(json).ok()?, stream, follower))
        };
        let mut meeting = pin!(meeting);
        let early = timeout(ADMISSION_WITHIN, &mut meeting).await.ok();
        match early {
            Some(None) => return peer.refuse(LINK_DOWN.to_owned(), true).await,
            Some(Some((Admission::Refused { reason, retry }, ..))) => {
                return peer.refuse(reason, retry).await;
            }
            _ => admit(&mut peer.writer, Admission::Welcome(welcome)).await?,
        }
        let met = match early {
            Some(met) => met,
            None => meeting.await,
        };
        let Some((Admission::Welcome(_), stream, mut follower)) = met else {
            // None of its lines has been read, so none is in doubt.
            let farewell = Frame::Farewell(&json::bytes(&Farewell::default())).encode();
            peer.writer.write_all(&farewell).await?;
            return copy_buf(&mut peer.reader, &mut tokio::io::sink())
                .await
                .map(drop);
        };

        let (from_broker, mut to_broker) = split(stream);
        let up = async {
            loop {
                let body = read_body(&mut peer.reader).await?;
                let mut bytes = follower.news().await.unwrap_or_default();
                bytes.extend(frame::prefix(body.len()));
                bytes.extend(body);
                // If the broker has gone, its farewell may still be on the way down.
                let _ = to_broker.write_all(&bytes).await;
            }
        };
        let mut from_broker = BufReader::with_capacity(CHUNK, from_broker);
        tokio::select! {
            ended = up => ended,
            ended = copy_buf(&mut from_broker, &mut peer.writer) => ended.map(drop),
        }
    }

    /// Answers `status` and leaves when told to. All else is the other computer's to decide.
    async fn serve_command(&self, welcome: Welcome, mut peer: Peer) -> io::Result<()> {
        admit(&mut peer.writer, Admission::Welcome(welcome)).await?;
        loop {
            let body = read_body(&mut peer.reader).await?;
            if let Frame::Note(note) = Frame::decode(&body)? {
                let reply = self.run_command(serde_json::from_slice(note).ok());
                write_note(&mut peer.writer, &reply.map_err(|why| why.to_string())).await?;
            }
        }
    }

    fn run_command(&self, command: Option<Command>) -> Result<Option<Status>> {
        match command {
            Some(Command::Status) => Ok(Some(self.status())),
            Some(Command::Leave { .. }) => {
                self.told_to_leave.notify_one();
                Ok(None)
            }
            _ => Err(not_here(&self.computer)),
        }
    }

    fn status(&self) -> Status {
        let sessions = self.sessions.borrow();
        let row = |session: &SessionView| SessionStatus {
            session: session.clone(),
            ..SessionStatus::default()
        };
        Status {
            broker: Some(BrokerStatus {
                pid: std::process::id(),
                version: tabmux_proto::VERSION.to_owned(),
                attached_to: Some(self.computer.clone()),
                ..BrokerStatus::default()
            }),
            sessions: sessions.values().map(row).collect(),
            ..Status::default()
        }
    }
}
