//! The agent's lines that no broker has settled yet, and what is known of each one's fate.

use std::collections::BTreeMap;

use tabmux_proto::frame::{Frame, Seq};
use tabmux_proto::greeting::Farewell;

const ONE_WRITE: usize = 64 << 10;

pub enum Input {
    Line(Vec<u8>),
    /// Both ends of a line that was too long.
    Clipped(Vec<u8>),
}

impl Input {
    fn len(&self) -> usize {
        let (Self::Line(bytes) | Self::Clipped(bytes)) = self;
        bytes.len()
    }
}

struct Entry {
    input: Input,
    times_seen: u8,
}

#[derive(Default)]
pub struct Ledger {
    entries: BTreeMap<Seq, Entry>,
    bytes: usize,
    last: Seq,
    /// Every line up to this one has been written whole to the present link.
    sent: Seq,
    /// The last bytes written to the present link are the end of line `sent`.
    ends_with_sent: bool,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, input: Input) {
        self.last += 1;
        self.bytes += input.len();
        self.entries.insert(
            self.last,
            Entry {
                input,
                times_seen: 0,
            },
        );
    }

    /// The frames of the next lines that the present link has not carried, and where each ends.
    /// They go in one write, so that a call and its cancel arrive together.
    pub fn unsent(&self) -> (Vec<u8>, Vec<(Seq, usize)>) {
        let (mut frames, mut ends) = (Vec::new(), Vec::new());
        for (&seq, entry) in self.entries.range(self.sent + 1..) {
            let frame = match &entry.input {
                Input::Line(text) => Frame::Line {
                    seq,
                    times_seen: entry.times_seen,
                    text,
                },
                Input::Clipped(ends) => Frame::Clipped { seq, ends },
            };
            frames.append(&mut frame.encode());
            ends.push((seq, frames.len()));
            if frames.len() > ONE_WRITE {
                break;
            }
        }
        (frames, ends)
    }

    /// Notes how many bytes of `unsent` were written. No broker acts on half a frame.
    pub fn mark_sent(&mut self, ends: &[(Seq, usize)], written: usize) {
        self.ends_with_sent = false;
        if let Some(&(seq, end)) = ends.iter().rfind(|(_, end)| *end <= written) {
            (self.sent, self.ends_with_sent) = (seq, end == written);
        }
    }

    /// Something other than a whole line has been written.
    pub fn mark_other_bytes(&mut self) {
        self.ends_with_sent = false;
    }

    /// The broker died with bytes unread, so it never had the whole of what was written last.
    pub fn mark_last_unread(&mut self) {
        self.sent -= Seq::from(std::mem::take(&mut self.ends_with_sent));
    }

    pub fn settle(&mut self, seq: Seq) {
        self.bytes -= self
            .entries
            .remove(&seq)
            .map_or(0, |entry| entry.input.len());
    }

    /// Without a farewell, the broker may have acted on any line that was sent to it.
    pub fn link_lost(&mut self, farewell: Option<&Farewell>) {
        for (seq, entry) in self.entries.range_mut(..=self.sent) {
            entry.times_seen = match farewell {
                // That count also tells which lines outlive brokers, and an orderly exit is no crash.
                Some(farewell) => entry.times_seen.max(farewell.seen.contains(seq).into()),
                None => entry.times_seen.saturating_add(1),
            };
        }
        (self.sent, self.ends_with_sent) = (0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_all(ledger: &mut Ledger) -> Vec<(Seq, u8)> {
        let (frames, ends) = ledger.unsent();
        ledger.mark_sent(&ends, frames.len());
        let (mut frames, mut sent) = (&frames[..], Vec::new());
        while let Ok(body) = tabmux_proto::frame::read_body(&mut frames) {
            let Ok(Frame::Line {
                seq, times_seen, ..
            }) = Frame::decode(&body)
            else {
                panic!("not a line")
            };
            sent.push((seq, times_seen));
        }
        sent
    }

    #[test]
    fn of_a_write_that_broke_off_only_the_whole_lines_count_as_seen() {
        let mut ledger = Ledger::default();
        (0..3).for_each(|_| ledger.push(Input::Line(b"{}".to_vec())));
        let (_, ends) = ledger.unsent();
        ledger.mark_sent(&ends, ends[0].1 + 1);
        ledger.mark_last_unread();
        ledger.link_lost(None);
        assert_eq!(send_all(&mut ledger), [(1, 1), (2, 0), (3, 0)]);
    }

    fn three_sent() -> Ledger {
        let mut ledger = Ledger::default();
        (0..3).for_each(|_| ledger.push(Input::Line(b"{}".to_vec())));
        send_all(&mut ledger);
        ledger
    }

    #[test]
    fn after_a_crash_only_sent_and_unsettled_lines_count_as_seen() {
        let mut ledger = three_sent();
        ledger.settle(2);
        ledger.push(Input::Line(b"{}".to_vec()));
        ledger.link_lost(None);
        assert_eq!(send_all(&mut ledger), [(1, 1), (3, 1), (4, 0)]);
        assert_eq!(ledger.bytes(), 6);
    }

    #[test]
    fn unread_bytes_clear_the_last_line_only_if_they_can_be_nothing_else() {
        for (other_bytes_follow, times_seen) in [(false, 0), (true, 1)] {
            let mut ledger = three_sent();
            if other_bytes_follow {
                ledger.mark_other_bytes();
            }
            ledger.mark_last_unread();
            ledger.link_lost(None);
            assert_eq!(send_all(&mut ledger), [(1, 1), (2, 1), (3, times_seen)]);
        }
    }

    #[test]
    fn a_farewell_clears_the_lines_that_it_does_not_name_but_not_older_doubt() {
        let mut ledger = three_sent();
        ledger.link_lost(Some(&Farewell {
            stopped: false,
            seen: vec![2],
        }));
        assert_eq!(send_all(&mut ledger), [(1, 0), (2, 1), (3, 0)]);
        ledger.link_lost(Some(&Farewell::default()));
        assert_eq!(send_all(&mut ledger), [(1, 0), (2, 1), (3, 0)]);
    }
}
