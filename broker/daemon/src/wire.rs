//! The local sockets of a broker, a bridge and the browser's host: opening a connection, and its frames.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use interprocess::local_socket::tokio::{Stream, prelude::*};
use serde::Serialize;
use tabmux_core::json;
use tabmux_core::model::Machine;
use tabmux_proto::frame::{self, Frame};
use tabmux_proto::greeting::{Admission, Greeting, LINK_VERSIONS, Welcome};
use tabmux_proto::home::Home;
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf, split,
};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::os;

const GREET_WITHIN: Duration = Duration::from_secs(10);
const MAX_GREETING: usize = 64 << 10;
/// For another machine. It is more than any broker writes.
const MAX_CHECKPOINT: usize = 1 << 20;

pub type Reader = BufReader<ReadHalf<Stream>>;

/// A shim or a command that has greeted.
pub struct Peer {
    pub greeting: Greeting,
    /// Set if it is on another machine, and is then always a shim.
    pub machine: Option<Machine>,
    pub reader: Reader,
    pub writer: WriteHalf<Stream>,
}

impl Peer {
    pub async fn meet(stream: Stream) -> io::Result<Self> {
        tabmux_proto::os::check_same_user(&stream.peer_creds()?)?;
        let (reader, writer) = split(stream);
        // Most lines fit, and a larger one is read straight into its own buffer.
        let mut reader = BufReader::with_capacity(2048, reader);
        let (greeting, machine) = timeout(GREET_WITHIN, read_greeting(&mut reader)).await??;
        Ok(Self {
            greeting,
            machine,
            reader,
            writer,
        })
    }

    /// What follows a session's greeting. Another machine's waits for room, which it holds until the permit is dropped.
    pub async fn checkpoint(&mut self) -> io::Result<(Bytes, Option<OwnedSemaphorePermit>)> {
        let read = async {
            let length = read_length(&mut self.reader).await?;
            let room = match &self.machine {
                Some(_) if length > MAX_CHECKPOINT => {
                    return Err(invalid("a link frame is too long"));
                }
                Some(machine) => room_of(machine)
                    .acquire_many_owned(length as u32)
                    .await
                    .ok(),
                None => None,
            };
            Ok((read_bytes(&mut self.reader, length).await?, room))
        };
        let (body, room) = timeout(GREET_WITHIN, read).await??;
        match Frame::decode(&body)? {
            Frame::Checkpoint(checkpoint) => Ok((body.slice_ref(checkpoint), room)),
            _ => Err(invalid("a session's greeting came without a checkpoint")),
        }
    }

    /// Its welcome from a broker that no service runs, or why it can have none.
    pub fn welcome(&self) -> Result<Welcome, String> {
        let (Greeting { link, session, .. }, version) = (&self.greeting, tabmux_proto::VERSION);
        let spoken = link[1].min(LINK_VERSIONS[1]);
        if spoken < link[0].max(LINK_VERSIONS[0]) {
            let theirs = &self.greeting.version;
            return Err(format!(
                "broker {version} is too old for {theirs}; run `tabmux restart`"
            ));
        }
        Ok(Welcome {
            link: spoken,
            version: version.to_owned(),
            pid: std::process::id(),
            managed: false,
            read_only: session.as_ref().is_some_and(|hello| hello.flags.read_only),
            attached_to: None,
        })
    }

    pub async fn refuse(&mut self, reason: String, retry: bool) -> io::Result<()> {
        admit(&mut self.writer, Admission::Refused { reason, retry }).await
    }
}

/// Connects to the socket in a state folder, and checks that it is this user's. This blocks, and
/// must run on the runtime's blocking pool.
pub(crate) fn connect(home: &Home) -> io::Result<Stream> {
    let stream = tabmux_proto::os::with_socket_name(&home.socket()?, |name| {
        Handle::current().block_on(os::connect(name))
    })?;
    tabmux_proto::os::check_same_user(&stream.peer_creds()?)?;
    Ok(stream)
}

/// The room for a machine's checkpoints that are being read, and so count in no session yet.
fn room_of(machine: &Machine) -> Arc<Semaphore> {
    thread_local!(static ROOMS: RefCell<HashMap<String, Arc<Semaphore>>> = RefCell::default());
    let new = || Semaphore::new(8 * MAX_CHECKPOINT).into();
    ROOMS.with_borrow_mut(|rooms| rooms.entry(machine.key.clone()).or_insert_with(new).clone())
}

/// `tabmux attach` writes the machine, and all that follows is that machine's own bytes. So this is
/// where it is kept from being anything but a session.
pub async fn read_greeting(
    reader: &mut (impl AsyncRead + Unpin),
) -> io::Result<(Greeting, Option<Machine>)> {
    let (mut body, mut machine) = (read_up_to(reader, MAX_GREETING).await?, None);
    if let Frame::Machine(json) = Frame::decode(&body)? {
        machine = Some(serde_json::from_slice(json)?);
        body = read_up_to(reader, MAX_GREETING).await?;
    }
    let greeting: Greeting = match Frame::decode(&body)? {
        Frame::Greeting(json) => serde_json::from_slice(json)?,
        _ => return Err(invalid("it did not begin with a greeting")),
    };
    if machine.is_some() && greeting.session.is_none() {
        return Err(invalid("another machine may give no commands"));
    }
    Ok((greeting, machine))
}

pub async fn admit(writer: &mut (impl AsyncWrite + Unpin), admission: Admission) -> io::Result<()> {
    let frame = Frame::Admission(&json::bytes(&admission)).encode();
    writer.write_all(&frame).await
}

/// The whole frame of a note.
pub(crate) fn encode_note(note: &impl Serialize) -> Vec<u8> {
    Frame::Note(&json::bytes(note)).encode()
}

pub async fn write_note(
    writer: &mut (impl AsyncWrite + Unpin),
    note: &impl Serialize,
) -> io::Result<()> {
    writer.write_all(&encode_note(note)).await
}

/// The JSON of the next frame, which must be a note.
pub async fn read_note(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    let body = read_body(reader).await?;
    match Frame::decode(&body)? {
        Frame::Note(json) => Ok(body.slice_ref(json)),
        _ => Err(invalid("it is no note")),
    }
}

pub async fn read_body(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    read_up_to(reader, usize::MAX).await
}

async fn read_up_to(reader: &mut (impl AsyncRead + Unpin), most: usize) -> io::Result<Bytes> {
    let length = read_length(reader).await?;
    if length > most {
        return Err(invalid("a link frame is too long"));
    }
    read_bytes(reader, length).await
}

/// The length of the next frame's body.
pub async fn read_length(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
    let mut prefix = [0; 4];
    reader.read_exact(&mut prefix).await?;
    frame::body_length(prefix)
}

pub async fn read_bytes(reader: &mut (impl AsyncRead + Unpin), length: usize) -> io::Result<Bytes> {
    let mut body = vec![0; length];
    reader.read_exact(&mut body).await?;
    Ok(body.into())
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
