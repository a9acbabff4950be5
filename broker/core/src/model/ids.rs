//! The names of sessions, calls, providers and sockets.

use std::fmt;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tabmux_proto::frame::Seq;

/// A shim and the agent that started it, under every broker. It is written as 8 hex digits,
/// after 8 more for its [machine](super::Machine) if that is another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

/// A call's place in its session's input. Every broker derives the same id for it, so a provider
/// can tell a successor what became of the call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    pub session: SessionId,
    pub line: Seq,
    /// The position within a batch.
    pub index: u32,
}

/// What agents pass as `client`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProviderId(pub Rc<str>);

/// One WebSocket, for as long as it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SocketId(pub u64);

impl SessionId {
    /// Whether its session is on another machine.
    pub fn is_remote(self) -> bool {
        self.0 > u32::MAX.into()
    }

    /// Every id that a session of the same machine can have.
    pub fn of_its_machine(self) -> RangeInclusive<Self> {
        let own = u64::from(u32::MAX);
        Self(self.0 & !own)..=Self(self.0 | own)
    }

    /// These entries, with each call's id changed to name this session.
    pub fn rekey<T, C>(self, entries: C) -> C
    where
        C: IntoIterator<Item = (CallId, T)> + FromIterator<(CallId, T)>,
    {
        let own = |(call, value)| {
            (
                CallId {
                    session: self,
                    ..call
                },
                value,
            )
        };
        entries.into_iter().map(own).collect()
    }

    /// Every id that a call of this session can have.
    pub fn calls(self) -> RangeInclusive<CallId> {
        CallId {
            session: self,
            line: 0,
            index: 0,
        }..=CallId {
            session: self,
            line: Seq::MAX,
            index: u32::MAX,
        }
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

/// The log writes ids as everything else does, so that they can be searched for.
impl fmt::Debug for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Debug for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl FromStr for SessionId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl Serialize for SessionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for SessionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.session, self.line, self.index)
    }
}

impl CallId {
    /// Reads an id as it is displayed.
    pub fn parse(text: &str) -> Option<Self> {
        let (session, rest) = text.split_once('-')?;
        let (line, index) = rest.split_once('-')?;
        Some(Self {
            session: session.parse().ok()?,
            line: line.parse().ok()?,
            index: index.parse().ok()?,
        })
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CallId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("not a call's id"))
    }
}

impl fmt::Display for ProviderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<&str> for ProviderId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}
