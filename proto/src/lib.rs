//! What shim and broker agree on: the greeting, the frames, and where the socket lives.
//!
//! A shim may run for weeks across upgrades, so nothing here may change its meaning. New frame
//! kinds and new JSON keys are fine, because both ends skip what they don't know.

pub mod frame;
pub mod greeting;
pub mod home;

#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
#[allow(unsafe_code)]
pub mod os;

/// The release that this program belongs to. The words before it stay in the binary, where the
/// upgrade tests find them to make a copy of another version.
pub const VERSION: &str = concat!("tabmux release ", env!("CARGO_PKG_VERSION"))
    .split_at("tabmux release ".len())
    .1;

/// In the state folder while brokers fail to start: how many have in a row, a newline, and why.
pub const FAILED_STARTS: &str = "start.failed";

/// All that an agent is told when it is woken. No text of a page or a comment may be added.
pub const WAKE: &str = "The person has left a comment for you in the running app. Call the tabmux tool page_comments, do what it asks, and answer with page_reply.";

/// Whether release `a` comes after release `b`, in the order of Semantic Versioning.
pub fn is_newer(a: &str, b: &str) -> bool {
    /// Numbers go by their value, and come before words.
    fn parts(text: &str) -> Vec<Result<u64, &str>> {
        text.split('.').map(|p| p.parse().or(Err(p))).collect()
    }
    let [a, b] = [a, b].map(|version| {
        let version = version.split('+').next().unwrap_or(version);
        let (release, candidate) = version.split_once('-').unwrap_or((version, ""));
        (parts(release), candidate.is_empty(), parts(candidate))
    });
    a > b
}

/// `digits` unguessable hex digits.
pub fn random_hex(digits: usize) -> String {
    let mut bytes = vec![0; digits];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
        .iter()
        .map(|b| char::from(b"0123456789abcdef"[usize::from(b % 16)]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::is_newer;

    #[test]
    fn versions_compare_by_number_and_a_candidate_comes_before_its_release() {
        let rising = [
            "0.9.7",
            "0.10.0",
            "1.0.0-beta",
            "1.0.0-rc",
            "1.0.0-rc.2",
            "1.0.0-rc.10",
            "1.0.0-rc.final",
            "1.0.0+build-7",
            "1.0.1-1",
            "1.0.1",
        ];
        for (i, a) in rising.iter().enumerate() {
            for (j, b) in rising.iter().enumerate() {
                assert_eq!(is_newer(a, b), i > j, "{a} and {b}");
            }
        }
        assert!(!is_newer("1.0.0+2", "1.0.0+1"));
    }
}
