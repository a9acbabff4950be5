//! The broker's end of the local socket, on which both shims and the `tabmux` command connect.

use std::io;
use std::rc::Rc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use interprocess::local_socket::tokio::Stream;
use serde_json::value::RawValue;
use tabmux_core::engine::{Input, PAUSE_PAST, Refusal};
use tabmux_core::intake;
use tabmux_core::json::{self, Private};
use tabmux_core::model::Machine;
use tabmux_proto::frame::Frame;
use tabmux_proto::greeting::{Admission, SessionHello, Welcome};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::task::unconstrained;

use crate::broker::Broker;
use crate::control::Command;
use crate::web::status_page;
use crate::wire::{Peer, Reader, admit, read_body, read_bytes, read_length, write_note};
use crate::{follow, open_files, turns, wake};

/// How many bytes of frames are read together, so that a call is seen with its cancel. A socket holds less.
const LOOK_AHEAD: usize = 1 << 20;
/// From this size on, frames count towards their machine's limit before they are read.
const COUNT_EARLY_FROM: usize = 64 << 10;

/// Serves one connection to its end.
pub async fn serve(broker: Rc<Broker>, stream: Stream) {
    let served = async {
        let mut peer = Peer::meet(stream).await?;
        let welcome = match peer.welcome() {
            Ok(welcome) => Admission::Welcome(Welcome {
                managed: broker.managed,
                ..welcome
            }),
            Err(reason) => return peer.refuse(reason, false).await,
        };
        match peer.greeting.session.take() {
            Some(hello) => serve_shim(&broker, hello, welcome, peer).await,
            None => serve_command(&broker, welcome, peer).await,
        }
    };
    if let Err(error) = turns::metered(served).await
        && matches!(
            error.kind(),
            io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied
        )
    {
        tracing::warn!("dropped a local connection: {error}");
    }
}

/// Tells whoever connected why there is no broker to be had. That may quote the config, so another
/// machine is only told where to look.
pub async fn refuse(stream: Stream, reason: String) -> io::Result<()> {
    let mut peer = Peer::meet(stream).await?;
    let reason = match peer.machine {
        None => reason,
        Some(_) => "the tabs' computer has no broker; run `tabmux doctor` there".to_owned(),
    };
    peer.refuse(reason, false).await
}

async fn serve_shim(
    broker: &Rc<Broker>,
    hello: SessionHello,
    welcome: Admission,
    mut peer: Peer,
) -> io::Result<()> {
    let (checkpoint, room) = peer.checkpoint().await?;
    if let Err(shortage) = open_files::check() {
        return peer.refuse(shortage.to_string(), false).await;
    }
    let opened = match peer.machine.take() {
        None => broker.open_session(hello, &checkpoint, None),
        machine => {
            turns::in_shared_slice(|| broker.open_session(hello, &checkpoint, machine)).await
        }
    };
    drop((checkpoint, room));
    let _unfinished = broker.unfinished.clone();
    let (id, outbox) = match opened {
        Ok(opened) => opened,
        Err(Refusal { reason, retry }) => return peer.refuse(reason, retry).await,
    };
    let (mut reader, mut writer) = (peer.reader, peer.writer);
    let expect = |bytes| {
        if bytes > COUNT_EARLY_FROM && id.is_remote() {
            broker.feed(Input::Arriving(id, bytes));
        }
    };
    let receive = async {
        loop {
            // Well below where the core pauses, so that lines never pile up in its inbox.
            outbox.drained_to(PAUSE_PAST / 4).await;
            turns::take().await;
            let mut frames = Vec::new();
            if !broker.ask(|engine, _| engine.is_behind(id)) {
                frames = read_arrived(&mut reader, expect).await?;
                follow::before_lines(broker, id).await;
            }
            broker.feed(Input::FromShim(id, Private(frames)));
        }
    };
    let send = async {
        admit(&mut writer, welcome).await?;
        while let Some(bytes) = outbox.next().await {
            writer.write_all(&bytes).await?;
            if let Some(bytes) = outbox.take_written() {
                broker.feed(Input::LinkWritten(id, bytes));
            }
        }
        // The shim hangs up once it has read the farewell. Hanging up first could cut that off.
        std::future::pending().await
    };
    let ended = tokio::select! {
        biased;
        () = outbox.abandoned() => {
            tracing::warn!("hung up on session {id}: {}", Machine::HOLDS_TOO_MUCH);
            Ok(())
        }
        ended = receive => ended,
        ended = send => ended,
    };
    broker.close_session(id);
    ended
}

async fn serve_command(broker: &Rc<Broker>, welcome: Admission, peer: Peer) -> io::Result<()> {
    let (mut reader, mut writer) = (peer.reader, peer.writer);
    admit(&mut writer, welcome).await?;
    loop {
        turns::take().await;
        let body = read_body(&mut reader).await?;
        let Frame::Note(note) = Frame::decode(&body)? else {
            continue;
        };
        let command = serde_json::from_slice(note).ok();
        if let Some(Command::Attach(machine)) = command {
            let name = machine.name.clone();
            broker.feed(Input::Machine(name.clone(), Some(machine)));
            let _ended = reader.fill_buf().await;
            broker.feed(Input::Machine(name, None));
            return Ok(());
        }
        if let Some(Command::AwaitComment { pid }) = command {
            let is_woken = wake::await_comment(broker, pid, reader.fill_buf()).await;
            return write_note(&mut writer, &Ok::<_, ()>(is_woken)).await;
        }
        let grew = broker.call_log.borrow().grew.clone();
        if matches!(command, Some(Command::Log { after, wait: true }) if broker.call_log.borrow().since(after).next().is_none())
        {
            tokio::select! {
                () = grew.notified() => {}
                _ = reader.fill_buf() => return Ok(()),
            }
        }
        let _unfinished = broker.unfinished.clone();
        let reply = run_command(broker, command)
            .await
            .map_err(|error| format!("{error:#}"));
        write_note(&mut writer, &reply).await?;
    }
}

async fn run_command(broker: &Rc<Broker>, command: Option<Command>) -> Result<Box<RawValue>> {
    match command.context("the running broker is too old for this command; run `tabmux restart`")? {
        Command::Status => return Ok(json::raw(&broker.status())),
        Command::Log { after, .. } => {
            return Ok(json::raw(
                &broker.call_log.borrow().since(after).collect::<Vec<_>>(),
            ));
        }
        Command::StatusPage => return Ok(json::raw(&status_page::address(broker).await?)),
        Command::ReloadOrigins => broker.reload_policy().await?,
        // A broken config does not keep the pause from taking effect.
        Command::ReloadPause => _ = broker.reload_policy().await,
        Command::Attach(_) | Command::AwaitComment { .. } => {}
        Command::Leave { stopped } => broker.depart(stopped),
    }
    Ok(json::raw(&()))
}

/// The next frame, and those that have arrived behind it. Before each, `expect` gets their size so far.
async fn read_arrived(reader: &mut Reader, expect: impl Fn(usize)) -> io::Result<Vec<Bytes>> {
    let (mut bodies, mut bytes) = (Vec::new(), 0);
    loop {
        let length = read_length(reader).await?;
        bytes += intake::cost(length);
        expect(bytes);
        let body = read_bytes(reader, length).await?;
        Frame::decode(&body)?;
        bodies.push(body);
        if bytes > LOOK_AHEAD
            || !matches!(
                unconstrained(reader.fill_buf()).now_or_never(),
                Some(Ok([_, ..]))
            )
        {
            return Ok(bodies);
        }
    }
}
