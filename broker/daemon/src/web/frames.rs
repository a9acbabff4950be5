//! A WebSocket's messages, with tungstenite for the frames' headers.
//!
//! Its own reader keeps a buffer as large as the largest frame ever seen. Here each message is read
//! straight into a buffer of its own, which goes back to the system when the message is done with.

use std::io::{self, Cursor};

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, Chain};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::turns;

pub const MAX_MESSAGE: u64 = 64 << 20;
const MAX_CONTROL: u64 = 125;
/// How much is read in one step. It is unmasked while it is still in the processor's cache.
const STEP: u64 = 256 << 10;

/// What a page has sent.
pub enum Message {
    Data(Bytes),
    Ping(Bytes),
    Pong,
    /// With its code, or 0.
    Close(u16),
    /// It is over the limit, and was not read.
    TooLarge,
}

/// The half that reads.
pub struct Reader {
    stream: BufReader<Chain<Cursor<Bytes>, OwnedReadHalf>>,
    /// The fragments of a message so far.
    partial: Vec<u8>,
    /// The most bytes that a message may have.
    pub limit: u64,
}

/// The half that writes. Small messages gather until they are flushed.
pub struct Writer(BufWriter<OwnedWriteHalf>);

/// The two halves, once the handshake has been answered.
pub async fn open(upgrade: OnUpgrade, limit: u64) -> Option<(Reader, Writer)> {
    let upgraded = upgrade.await.ok()?.downcast::<TokioIo<TcpStream>>().ok()?;
    let (read, write) = upgraded.io.into_inner().into_split();
    let stream =
        BufReader::new(Cursor::new(Bytes::copy_from_slice(&upgraded.read_buf)).chain(read));
    Some((
        Reader {
            stream,
            partial: Vec::new(),
            limit,
        },
        Writer(BufWriter::new(write)),
    ))
}

impl Reader {
    pub async fn next(&mut self) -> io::Result<Message> {
        loop {
            turns::take().await;
            let (header, length) = self.header().await?;
            let Some(mask) = header.mask else {
                return Err(io::Error::other("a page must mask its frames"));
            };
            let mut control = Vec::new();
            let (buffer, limit) = match header.opcode {
                OpCode::Control(_) => (&mut control, MAX_CONTROL),
                OpCode::Data(_) => (&mut self.partial, self.limit),
            };
            let from = buffer.len();
            if length > limit - from as u64 {
                return Ok(Message::TooLarge);
            }
            buffer.reserve(length as usize);
            for done in (0..length).step_by(STEP as usize) {
                if done > 0 {
                    turns::take().await;
                }
                let mut step = (&mut self.stream).take(STEP.min(length - done));
                while step.limit() > 0 {
                    if step.read_buf(buffer).await? == 0 {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    }
                }
                unmask(&mut buffer[from + done as usize..], mask);
            }
            return Ok(match header.opcode {
                OpCode::Data(_) if !header.is_final => continue,
                OpCode::Data(_) => Message::Data(std::mem::take(&mut self.partial).into()),
                OpCode::Control(Control::Ping) => Message::Ping(control.into()),
                OpCode::Control(Control::Pong) => Message::Pong,
                OpCode::Control(_) => Message::Close(
                    control
                        .first_chunk()
                        .map_or(0, |code| u16::from_be_bytes(*code)),
                ),
            });
        }
    }

    async fn header(&mut self) -> io::Result<(FrameHeader, u64)> {
        let mut bytes = Vec::with_capacity(14);
        loop {
            bytes.push(self.stream.read_u8().await?);
            if let Some(header) =
                FrameHeader::parse(&mut Cursor::new(&bytes)).map_err(io::Error::other)?
            {
                return Ok(header);
            }
        }
    }
}

/// Four bytes at a time, which the compiler widens further.
fn unmask(bytes: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    for (byte, mask) in rest.iter_mut().zip(mask) {
        *byte ^= mask;
    }
}

impl Writer {
    /// Adds a text message, which may wait for a flush.
    pub async fn text(&mut self, json: &[u8]) -> io::Result<()> {
        self.frame(OpCode::Data(Data::Text), json).await
    }

    /// Sends a ping, a pong or a close at once.
    pub async fn control(&mut self, kind: Control, payload: &[u8]) -> io::Result<()> {
        self.frame(OpCode::Control(kind), payload).await?;
        self.flush().await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.0.flush().await
    }

    async fn frame(&mut self, opcode: OpCode, payload: &[u8]) -> io::Result<()> {
        let mut head = Vec::with_capacity(10);
        FrameHeader {
            opcode,
            ..FrameHeader::default()
        }
        .format(payload.len() as u64, &mut head)
        .map_err(io::Error::other)?;
        self.0.write_all(&head).await?;
        self.0.write_all(payload).await
    }
}
