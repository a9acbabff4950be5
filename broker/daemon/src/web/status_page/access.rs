//! Who may see the status page.
//!
//! A page has a key, which any broker can derive from the secret in the state folder and the time
//! at which that key expires. Where a key could be read by others, in a browser's command line or
//! in its storage, there is a ticket instead, which this broker alone trades for it, once.

use std::collections::VecDeque;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use tabmux_proto::home::{Home, at};
use tabmux_proto::random_hex;

use crate::store;
use crate::web::proof::mac;

/// In the state folder.
const FILE: &str = "status.key";
const KEY_LASTS: Duration = Duration::from_secs(24 * 3600);
/// Long enough for a browser that has to start first.
pub const TICKET_LASTS: Duration = Duration::from_secs(120);
const MAX_TICKETS: usize = 256;

/// All times are since the Unix epoch.
pub struct Access {
    secret: Vec<u8>,
    /// The latest first.
    tickets: VecDeque<Ticket>,
}

struct Ticket {
    /// Only a hash is compared, so the time taken tells nothing of how much of a guess was right.
    hash: String,
    until: Duration,
    key: Key,
}

/// What a page holds. It is written as the second at which it expires, a dot, and hex digits.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub expires: u64,
    text: String,
}

/// Makes the secret if there is none. This blocks.
pub fn read_secret(home: &Home) -> Result<Vec<u8>> {
    let path = home.state.join(FILE);
    match fs::read(&path) {
        Ok(secret) if secret.len() == 64 => return Ok(secret),
        // Being out of files, for one, is no reason to end every key.
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(&path)(error))?,
        _ => {}
    }
    let secret = random_hex(64).into_bytes();
    store::replace(&path, &secret)?;
    Ok(secret)
}

impl Access {
    pub fn new(secret: Vec<u8>) -> Self {
        let tickets = VecDeque::new();
        Self { secret, tickets }
    }

    pub fn has_secret(&self, secret: &[u8]) -> bool {
        self.secret == secret
    }

    /// A new key, and a ticket for it.
    pub fn grant(&mut self, now: Duration) -> (Key, String) {
        let key = self.derive((now + KEY_LASTS).as_secs());
        let ticket = self.issue(&key, now);
        (key, ticket)
    }

    /// The key that expires then, unless that is past.
    pub fn key(&self, expires: u64, now: Duration) -> Option<Key> {
        (now.as_secs() < expires).then(|| self.derive(expires))
    }

    pub fn holds(&self, key: &Key, now: Duration) -> bool {
        self.key(key.expires, now).as_ref() == Some(key)
    }

    /// Another ticket for a key that still holds.
    pub fn renew(&mut self, key: &Key, now: Duration) -> Option<String> {
        self.holds(key, now).then(|| self.issue(key, now))
    }

    fn issue(&mut self, key: &Key, now: Duration) -> String {
        let (ticket, until) = (random_hex(32), now + TICKET_LASTS);
        let (hash, key) = (mac(&self.secret, &format!("ticket {ticket}")), key.clone());
        self.tickets.truncate(MAX_TICKETS - 1);
        self.tickets.push_front(Ticket { hash, until, key });
        ticket
    }

    /// The ticket's key, if the ticket is good, which it never is again.
    pub fn redeem(&mut self, guess: &str, now: Duration) -> Option<Key> {
        let ticket = self.tickets.remove(self.find(guess)?)?;
        (now < ticket.until).then_some(ticket.key)
    }

    /// Whether a ticket has yet to be used.
    pub fn has(&self, ticket: &str) -> bool {
        self.find(ticket).is_some()
    }

    fn find(&self, guess: &str) -> Option<usize> {
        let hash = mac(&self.secret, &format!("ticket {guess}"));
        self.tickets.iter().position(|ticket| ticket.hash == hash)
    }

    fn derive(&self, expires: u64) -> Key {
        let text = format!("{expires}.{}", mac(&self.secret, &format!("key {expires}")));
        Key { expires, text }
    }
}

impl Key {
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_outlasts_its_broker_but_not_its_day_and_a_ticket_works_once_and_briefly() {
        let folder = tempfile::tempdir().unwrap();
        let (home, now) = (Home::at(folder.path().into()), Duration::from_secs(1000));
        let mut first = Access::new(read_secret(&home).unwrap());
        let ((key, ticket), (_, late)) = (first.grant(now), first.grant(now));
        let mut next = Access::new(read_secret(&home).unwrap());
        assert_eq!(next.key(key.expires, now).unwrap().text, key.text);
        assert_ne!(
            next.key(key.expires + 1, now).unwrap().text[6..],
            key.text[6..]
        );
        assert!(next.key(key.expires, now + KEY_LASTS).is_none());

        assert!(next.redeem(&ticket, now).is_none() && first.redeem("", now).is_none());
        assert_eq!(first.redeem(&ticket, now).unwrap().text, key.text);
        assert!(first.redeem(&ticket, now).is_none());
        assert!(first.redeem(&late, now + TICKET_LASTS).is_none());

        for (seconds, is_good) in [(119, true), (120, false)] {
            let for_reload = first.issue(&key, now);
            let redeemed = first.redeem(&for_reload, now + Duration::from_secs(seconds));
            assert_eq!(redeemed.is_some(), is_good);
        }
    }
}
