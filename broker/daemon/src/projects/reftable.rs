//! Reading `HEAD` from a repository that keeps its references in git's reftable format.
//!
//! The git on the broker's path may be too old for the format, and the crates that read it are whole
//! implementations of git. `HEAD` sorts before `refs/`, so only a table's first block is needed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// What such a repository's `HEAD` file holds, for the sake of older gits.
pub const STAND_IN: &str = "ref: refs/heads/.invalid";
/// git's blocks have 4 KiB unless it is told otherwise.
const MAX_BLOCK: u64 = 64 << 10;

/// The line that the `HEAD` file of an ordinary repository would have. This blocks.
pub fn head(git: &Path) -> Option<String> {
    let folder = git.join("reftable");
    // The newest table that has it counts.
    for name in super::read(&folder.join("tables.list"))?.lines().rev() {
        let file = Some(folder.join(Path::new(name).file_name()?)).filter(|file| file.is_file())?;
        let mut table = Vec::new();
        (File::open(file)
            .ok()?
            .take(MAX_BLOCK)
            .read_to_end(&mut table))
        .ok()?;
        if let Some(head) = head_in(&table) {
            return Some(head);
        }
    }
    None
}

fn head_in(table: &[u8]) -> Option<String> {
    let (header, id_length) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 20),
        (b"REFT\x02", b"sha1") => (28, 20),
        (b"REFT\x02", b"s256") => (28, 32),
        _ => return None,
    };
    let &[b'r', high, middle, low] = table.get(header..header + 4)? else {
        return None;
    };
    let block = table.get(..u32::from_be_bytes([0, high, middle, low]) as usize)?;
    // The block ends with an index of three bytes an entry, and the count of those.
    let (block, &entries) = block.split_last_chunk()?;
    let index = 3 * usize::from(u16::from_be_bytes(entries));
    let mut records = block.get(header + 4..block.len().checked_sub(index)?)?;
    let mut name = Vec::new();
    while name.as_slice() < b"HEAD".as_slice() {
        // A name is given as how much it shares with the one before, and the rest.
        name.truncate(number(&mut records)?);
        let length_and_kind = number(&mut records)?;
        name.extend(records.split_off(..length_and_kind >> 3)?);
        let _update = number(&mut records)?;
        let (is_link, length) = match length_and_kind & 7 {
            ids @ 0..=2 => (false, ids * id_length),
            _ => (true, number(&mut records)?),
        };
        let value = records.split_off(..length)?;
        if name == b"HEAD" {
            return Some(match is_link {
                true => format!("ref: {}", String::from_utf8_lossy(value)),
                false => value.iter().map(|byte| format!("{byte:02x}")).collect(),
            });
        }
    }
    None
}

/// Seven bits to a byte. Each byte that another follows also adds one.
fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let &byte = bytes.split_off_first()?;
        value = value.checked_mul(128)? | usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;
    use crate::projects::branch;

    /// What it printed, if it succeeded.
    fn git(folder: &Path, args: &str) -> Option<String> {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", folder.join("none"));
        git.args(["-c", "user.name=t", "-c", "user.email=t@test"]);
        let ran = git.args(args.split(' ')).current_dir(folder).output();
        let printed = ran.ok().filter(|ran| ran.status.success())?.stdout;
        String::from_utf8(printed).ok()
    }

    #[test]
    fn each_working_tree_of_a_reftable_repository_shows_its_branch() {
        for hash in ["sha1", "sha256"] {
            let folder = tempfile::tempdir().unwrap();
            let main = folder.path();
            let init = format!("init -b main --ref-format=reftable --object-format={hash}");
            if git(main, &init).is_none() {
                return eprintln!("skipped, as it needs git 2.45");
            }
            let after = |args: &str| {
                git(main, args).expect(args);
                branch(main).unwrap()
            };
            assert_eq!(after("status"), "main");
            assert_eq!(after("commit --allow-empty -m first"), "main");
            assert_eq!(after("switch -c fix/åäö"), "fix/åäö");
            // These sort before `HEAD`, and the second is stored as a part of the first.
            after("update-ref BISECT_HEAD HEAD");
            assert_eq!(after("update-ref BISECT_OTHER_HEAD HEAD"), "fix/åäö");
            assert_eq!(after("pack-refs"), "fix/åäö");
            assert_eq!(after("worktree add -b x inner"), "fix/åäö");
            assert_eq!(branch(&main.join("inner")).unwrap(), "x");
            // Its length takes two bytes.
            let long = "b".repeat(120);
            assert!(after(&format!("switch -c {long}")).starts_with(&long[..90]));
            let commit = git(main, "rev-parse HEAD").unwrap();
            assert_eq!(after("switch --detach"), commit[..8]);

            after("pack-refs");
            let tables = main.join(".git/reftable");
            let list = fs::read_to_string(tables.join("tables.list")).unwrap();
            let table = fs::read(tables.join(list.trim())).unwrap();
            for at in 0..table.len() {
                assert!(head_in(&table[..at]).is_none_or(|head| head == commit.trim()));
                for byte in [0, 0xff] {
                    let mut damaged = table.clone();
                    damaged[at] = byte;
                    head_in(&damaged);
                }
            }
            fs::remove_dir_all(tables).unwrap();
            assert_eq!(branch(main), None);
        }
    }
}
