//! Whose a connection is, from what macOS or Windows says of it, and whether it is admitted.
//!
//! Neither system promises an answer, and filters and virus scanners pass anyone's traffic on under
//! the system's own accounts. Such a connection is admitted only while no other person is there to
//! have made it.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;

/// The kinds of record in macOS's table, `XSO_SOCKET` and `XSO_INPCB`.
const SOCKET: u32 = 0x1;
const ADDRESSES: u32 = 0x10;
/// The kind of socket in its `socket_fdinfo`, `SOCKINFO_TCP`.
const TCP: u32 = 2;
/// macOS gives lower ids to root and to services, and higher ones to `nobody`.
const PERSONAL_IDS: Range<u32> = 501..u32::MAX - 1;
/// Local and domain accounts, and those of Entra ID.
const PEOPLE: [&str; 2] = ["S-1-5-21-", "S-1-12-1-"];

/// Whose a connection or a process is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    ThisUser,
    OtherPerson,
    /// It is not known, or is one of the system's own accounts.
    InDoubt,
}

impl Owner {
    /// Of an account on macOS.
    pub fn of_id(id: u32, own: u32) -> Self {
        Self::of_account(id == own, PERSONAL_IDS.contains(&id))
    }

    /// Of an account on Windows.
    pub fn of_sid(sid: &str, own: &str) -> Self {
        Self::of_account(sid == own, PEOPLE.iter().any(|kind| sid.starts_with(kind)))
    }

    /// Of a Windows process that may not be looked at, in a desktop session where `name` is logged on.
    /// Services run in this user's session too.
    pub fn of_session(name: &str, own: &str) -> Self {
        let is_other = !name.is_empty() && name.to_lowercase() != own.to_lowercase();
        Self::of_account(false, is_other)
    }

    fn of_account(is_own: bool, is_person: bool) -> Self {
        match (is_own, is_person) {
            (true, _) => Self::ThisUser,
            (false, true) => Self::OtherPerson,
            (false, false) => Self::InDoubt,
        }
    }

    /// Whether a connection with this owner is admitted. The error is for the log.
    pub fn is_admitted(self, is_alone: impl FnOnce() -> bool) -> io::Result<bool> {
        match self {
            Self::ThisUser => Ok(true),
            Self::OtherPerson => Ok(false),
            Self::InDoubt if is_alone() => Ok(true),
            Self::InDoubt => Err(io::Error::other(NOT_ALONE)),
        }
    }
}

/// Why doubt is refused.
pub const NOT_ALONE: &str =
    "another person has a process on this computer, or its processes can't be listed";

/// Whether these owners of all processes include no other person. A list without this user, as in a
/// sandbox, is not of all processes.
pub fn is_alone_among(owners: &[Owner]) -> bool {
    owners.contains(&Owner::ThisUser) && !owners.contains(&Owner::OtherPerson)
}

fn bytes<const N: usize>(record: &[u8], at: usize) -> Option<[u8; N]> {
    record.get(at..)?.first_chunk().copied()
}

fn word(record: &[u8], at: usize) -> Option<u32> {
    bytes(record, at).map(u32::from_ne_bytes)
}

fn end(record: &[u8], ip: usize, port: usize) -> Option<SocketAddrV4> {
    Some(SocketAddrV4::new(
        Ipv4Addr::from(bytes::<4>(record, ip)?),
        u16::from_be_bytes(bytes(record, port)?),
    ))
}

/// Whether macOS's `socket_fdinfo` is of the connecting end of this TCP connection.
pub fn is_connecting_end(info: &[u8], from: SocketAddrV4, to: SocketAddrV4) -> bool {
    word(info, 256) == Some(TCP)
        && end(info, 324, 268) == Some(from)
        && end(info, 308, 264) == Some(to)
}

/// Reads macOS's `net.inet.tcp.pcblist_n`: a header and then records, each of which starts with its
/// length and is padded to 8 bytes. A socket's `xinpcb_n` is followed by its `xsocket_n`.
pub fn id_in_table(table: &[u8], from: SocketAddrV4, to: SocketAddrV4) -> Option<u32> {
    let mut rest = table;
    let records: Vec<_> = std::iter::from_fn(|| {
        let length = word(rest, 0).filter(|&length| length >= 8)? as usize;
        let record = rest.get(..length)?;
        rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
        Some(record)
    })
    .skip(1)
    .collect();
    let owners: Vec<_> = records
        .windows(2)
        .filter(|pair| word(pair[0], 4) == Some(ADDRESSES) && word(pair[1], 4) == Some(SOCKET))
        .filter(|pair| end(pair[0], 76, 18) == Some(from) && end(pair[0], 60, 16) == Some(to))
        .map(|pair| word(pair[1], 64))
        .collect();
    match owners[..] {
        [owner] => owner,
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Owner::*;
    use super::*;

    const PAGE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 60315);
    const HUB: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 47820);

    fn record(length: usize, kind: u32, fields: &[(usize, &[u8])]) -> Vec<u8> {
        let mut record = vec![0; length.next_multiple_of(8)];
        let head = [(length as u32).to_ne_bytes(), kind.to_ne_bytes()].concat();
        for (at, bytes) in [(0, &head[..])].iter().chain(fields) {
            record[*at..][..bytes.len()].copy_from_slice(bytes);
        }
        record
    }

    /// With the sizes that macOS's records have.
    fn table(sockets: &[(SocketAddrV4, SocketAddrV4, u32)]) -> Vec<u8> {
        let mut table = record(24, sockets.len() as u32, &[]);
        for (local, remote, owner) in sockets {
            let ends: [(usize, &[u8]); 4] = [
                (16, &remote.port().to_be_bytes()),
                (18, &local.port().to_be_bytes()),
                (60, &remote.ip().octets()),
                (76, &local.ip().octets()),
            ];
            table.extend(record(104, ADDRESSES, &ends));
            table.extend(record(104, SOCKET, &[(64, &owner.to_ne_bytes())]));
            table.extend(record(204, 0x20, &[]));
        }
        table
    }

    #[test]
    fn doubt_is_admitted_only_while_no_other_person_has_a_process() {
        let (alone, shared) = ([InDoubt, ThisUser], [ThisUser, OtherPerson]);
        for (owner, processes, expected) in [
            (InDoubt, &alone[..], Some(true)),
            (InDoubt, &shared, None),
            (InDoubt, &[InDoubt], None),
            (InDoubt, &[], None),
            (ThisUser, &shared, Some(true)),
            (ThisUser, &[], Some(true)),
            (OtherPerson, &alone, Some(false)),
        ] {
            let admitted = owner.is_admitted(|| is_alone_among(processes));
            assert_eq!(admitted.ok(), expected, "{owner:?} among {processes:?}");
        }
    }

    #[test]
    fn on_a_mac_the_owner_of_the_connecting_end_decides() {
        let elsewhere = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 80);
        for (id, owner) in [
            (502, OtherPerson),
            (501, ThisUser),
            (0, InDoubt),
            (65, InDoubt),
            (-2i32 as u32, InDoubt),
        ] {
            let table = table(&[(HUB, PAGE, 501), (PAGE, elsewhere, 503), (PAGE, HUB, id)]);
            assert_eq!(id_in_table(&table, PAGE, HUB), Some(id));
            assert_eq!(Owner::of_id(id, 501), owner);
        }
    }

    #[test]
    fn a_table_that_is_withheld_cut_or_ambiguous_names_no_one() {
        let is_silent = |table: &[u8]| id_in_table(table, PAGE, HUB).is_none();
        assert!(is_silent(&table(&[(HUB, PAGE, 501)])));
        assert!(is_silent(&table(&[(PAGE, HUB, 502), (PAGE, HUB, 501)])));
        assert!(is_silent(&[0; 512]) && is_silent(&[0xff; 512]));
        let whole = table(&[(PAGE, HUB, 502)]);
        assert!((0..24 + 104 + 104).all(|length| is_silent(&whole[..length])));
    }

    #[test]
    fn a_socket_of_this_users_counts_only_if_both_its_ends_match() {
        let info = |kind: u32, local: SocketAddrV4, remote: SocketAddrV4| {
            let fields: [(usize, &[u8]); 5] = [
                (256, &kind.to_ne_bytes()),
                (264, &remote.port().to_be_bytes()),
                (268, &local.port().to_be_bytes()),
                (308, &remote.ip().octets()),
                (324, &local.ip().octets()),
            ];
            record(792, 0, &fields)
        };
        let elsewhere = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 80);
        assert!(is_connecting_end(&info(TCP, PAGE, HUB), PAGE, HUB));
        for other in [
            info(TCP, HUB, PAGE),
            info(TCP, PAGE, elsewhere),
            info(1, PAGE, HUB),
            Vec::new(),
        ] {
            assert!(!is_connecting_end(&other, PAGE, HUB));
        }
    }

    #[test]
    fn on_windows_an_account_or_a_desktop_session_shows_another_person() {
        for (sid, owner) in [
            ("S-1-5-21-7-1002", OtherPerson),
            ("S-1-12-1-9", OtherPerson),
            ("S-1-5-21-7-1001", ThisUser),
            ("S-1-5-18", InDoubt),
        ] {
            assert_eq!(Owner::of_sid(sid, "S-1-5-21-7-1001"), owner);
        }
        for (name, owner) in [("bo", OtherPerson), ("ÅSA", InDoubt), ("", InDoubt)] {
            assert_eq!(Owner::of_session(name, "Åsa"), owner);
        }
    }
}
