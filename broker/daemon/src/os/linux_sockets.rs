//! TCP sockets and their owners, from `sock_diag(7)`, which unlike `/proc/net/tcp` need not list them all.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use tokio::net::TcpStream;

use crate::os::user_id;
use crate::servers::Listening;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u8 = 10;
const LOOPBACK_INDEX: u32 = 1;
/// How soon the processes are searched again for a socket that none of them was seen to have.
const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(10);

struct Socket {
    address: SocketAddr,
    state: u8,
    owner: u32,
    inode: u32,
}

/// Who had each listening socket when the processes were last searched.
struct Holders {
    searched: Option<Instant>,
    /// By inode, each process and its link to the socket in `/proc`.
    links: BTreeMap<u32, Vec<(u32, PathBuf)>>,
}

/// Whether this user or root made the connection.
pub async fn is_own_connection(stream: &TcpStream) -> io::Result<bool> {
    let (Ok(SocketAddr::V4(peer)), Ok(SocketAddr::V4(local))) =
        (stream.peer_addr(), stream.local_addr())
    else {
        return Ok(false);
    };
    let address = |socket: SocketAddrV4| [&socket.ip().octets()[..], &[0; 12]].concat();
    let id = [
        &peer.port().to_be_bytes()[..],
        &local.port().to_be_bytes(),
        &address(peer),
        &address(local),
        &LOOPBACK_INDEX.to_ne_bytes(),
    ];
    // A socket that has been closed has no inode, and then reads as root's.
    let is_own = |found: &Socket| {
        found.state != TCP_LISTEN && found.inode != 0 && [0, user_id()].contains(&found.owner)
    };
    Ok(ask(libc::AF_INET, 0, u32::MAX, &id.concat())?
        .first()
        .is_some_and(is_own))
}

/// The listening sockets of one port or of all, as they stand now. The processes are searched only
/// for a socket whose holder is not known, and that one search serves every port.
pub fn listening(port: Option<u16>, _: Instant) -> Vec<Listening> {
    static KNOWN: Mutex<Holders> = Mutex::new(Holders {
        searched: None,
        links: BTreeMap::new(),
    });
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let (sockets, user) = (listeners(port), user_id());
    let is_unknown = |socket: &Socket| socket.owner == user && known.of(socket.inode).is_none();
    if sockets.iter().any(is_unknown) {
        *known = Holders::search();
    }
    let mut all = Vec::new();
    for Socket {
        address,
        owner,
        inode,
        ..
    } in sockets
    {
        let pids = known
            .of(inode)
            .filter(|_| owner == user)
            .unwrap_or_default();
        let is_foreign = ![0, user].contains(&owner);
        let unseen = pids.is_empty().then_some(None);
        let pids = pids.into_iter().map(Some).chain(unseen);
        all.extend(pids.map(|pid| Listening {
            address,
            pid,
            is_foreign,
        }));
    }
    all
}

impl Holders {
    fn search() -> Self {
        let mut links = BTreeMap::from_iter(
            listeners(None)
                .iter()
                .map(|socket| (socket.inode, Vec::new())),
        );
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        for process in entries("/proc".as_ref()) {
            let Ok(pid) = process.file_name().to_string_lossy().parse() else {
                continue;
            };
            for link in entries(&process.path().join("fd")).map(|file| file.path()) {
                if let Some(holders) = inode_at(&link).and_then(|inode| links.get_mut(&inode)) {
                    holders.push((pid, link));
                }
            }
        }
        Self {
            searched: Some(Instant::now()),
            links,
        }
    }

    /// The processes that still have a socket, or `None` if it takes a search to tell.
    fn of(&self, inode: u32) -> Option<Vec<u32>> {
        let links = self.links.get(&inode)?;
        let kept = links
            .iter()
            .filter(|(_, link)| inode_at(link) == Some(inode));
        let pids = Vec::from_iter(kept.map(|&(pid, _)| pid));
        let is_hidden = links.is_empty() && self.searched?.elapsed() < SEARCH_AGAIN_AFTER;
        (is_hidden || !pids.is_empty()).then_some(pids)
    }
}

fn inode_at(link: &Path) -> Option<u32> {
    let target = fs::read_link(link).ok()?;
    target
        .to_str()?
        .strip_prefix("socket:[")?
        .strip_suffix(']')?
        .parse()
        .ok()
}

fn listeners(port: Option<u16>) -> Vec<Socket> {
    // The kernel takes port 0 for any.
    let id = [&port.unwrap_or(0).to_be_bytes()[..], &[0; 38]].concat();
    let of_family = |family| {
        ask(family, libc::NLM_F_DUMP, 1 << TCP_LISTEN, &id)
            .inspect_err(|error| tracing::warn!("can't list the listening sockets: {error}"))
            .unwrap_or_default()
    };
    [libc::AF_INET, libc::AF_INET6]
        .into_iter()
        .flat_map(of_family)
        .collect()
}

/// Asks for the one socket with this `id`, or with `NLM_F_DUMP` for all that match it.
/// `id` is an `inet_diag_sockid` without its cookie.
fn ask(family: i32, flags: i32, states: u32, id: &[u8]) -> io::Result<Vec<Socket>> {
    let request = [
        // nlmsghdr: length, type, flags, sequence and port.
        &72u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: family, protocol, no extensions, the states, the socket, and no cookie.
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &states.to_ne_bytes(),
        id,
        &[0xff; 8],
    ];
    let kernel = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    net::send(&kernel, &request.concat(), SendFlags::empty())?;
    // The kernel fills no datagram past 8 KiB unless a larger buffer has been offered.
    let (mut buffer, mut found) = ([0; 8192], Vec::new());
    loop {
        let (length, _) = net::recv(&kernel, &mut buffer, RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..length];
        while let Some(size) = field(rest, 0).map(u32::from_ne_bytes) {
            let Some(socket) = socket_in(rest) else {
                // The end of a dump has the same form as an error, with the number 0.
                return match field(rest, 16).map_or(0, i32::from_ne_bytes) {
                    0 => Ok(found),
                    error => Err(io::Error::from_raw_os_error(error.wrapping_neg())),
                };
            };
            found.push(socket);
            rest = rest
                .get(size.next_multiple_of(4) as usize..)
                .unwrap_or_default();
        }
        if flags == 0 {
            return Ok(found);
        }
    }
}

/// Reads an `nlmsghdr` and the `inet_diag_msg` after it, unless the message is of another type.
fn socket_in(message: &[u8]) -> Option<Socket> {
    field(message, 4).filter(|&kind| kind == SOCK_DIAG_BY_FAMILY.to_ne_bytes())?;
    let [family, state] = field(message, 16)?;
    let ip: IpAddr = match i32::from(family) {
        libc::AF_INET => field::<4>(message, 24)?.into(),
        _ => field::<16>(message, 24)?.into(),
    };
    Some(Socket {
        address: (ip, u16::from_be_bytes(field(message, 20)?)).into(),
        state,
        owner: u32::from_ne_bytes(field(message, 80)?),
        inode: u32::from_ne_bytes(field(message, 84)?),
    })
}

fn field<const N: usize>(message: &[u8], at: usize) -> Option<[u8; N]> {
    message.get(at..)?.first_chunk().copied()
}
