//! A process's working directory, from what macOS or Windows says of it.

use std::io;

/// The path that macOS gives for a folder with this inode, unless the folder has been deleted. It
/// does not mark those, and another folder may have the path by now.
pub fn unless_deleted(
    path: String,
    inode: u64,
    inode_at: impl FnOnce(&str) -> io::Result<u64>,
) -> Option<String> {
    let is_there = path.starts_with('/')
        && match inode_at(&path) {
            Ok(now) => now == inode,
            // The privacy rules may close a folder to the broker alone.
            Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
        };
    is_there.then_some(path)
}

/// Windows keeps it in the process's own memory, which `read` copies from. The environment block at
/// `block` points to the parameters, which have the path as a counted string. A pointer there has
/// `width` bytes.
pub fn in_memory(
    block: usize,
    width: usize,
    read: impl Fn(usize, usize) -> Option<Vec<u8>>,
) -> Option<String> {
    let number = |base: usize, offset: usize, length: usize| {
        let bytes = read(base.checked_add(offset)?, length)?;
        Some(
            bytes
                .iter()
                .rfold(0, |sum, &byte| sum << 8 | usize::from(byte)),
        )
    };
    let parameters = number(block, 4 * width, width)?;
    let length = number(parameters, 16 + 5 * width, 2)?;
    let text = read(number(parameters, 16 + 6 * width, width)?, length)?;
    let units = text.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    let path = String::from_utf16_lossy(&Vec::from_iter(units));
    // It ends with a separator, which only a drive's root needs. Without one it is being rewritten.
    match path.strip_suffix('\\')? {
        drive if drive.ends_with(':') => Some(path),
        folder => Some(folder.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{NotFound, PermissionDenied};

    use super::*;

    #[test]
    fn on_a_mac_a_folder_that_was_deleted_or_made_anew_is_none() {
        for (path, at_path, is_kept) in [
            ("/a", Ok(7), true),
            ("/a", Err(PermissionDenied), true),
            ("/a", Ok(8), false),
            ("/a", Err(NotFound), false),
            ("", Ok(7), false),
        ] {
            let found = unless_deleted(path.into(), 7, |_| Ok(at_path?));
            assert_eq!(found.as_deref(), is_kept.then_some(path), "{at_path:?}");
        }
    }

    #[test]
    fn on_windows_it_is_found_in_a_process_of_either_width() {
        // The offsets of `ProcessParameters`, and of the length and the buffer of `CurrentDirectory`.
        for (width, to_parameters, to_length, to_text) in
            [(8, 0x20, 0x38, 0x40), (4, 0x10, 0x24, 0x28)]
        {
            let found = |path: &str, readable: usize| {
                let text = Vec::from_iter(path.encode_utf16().flat_map(u16::to_le_bytes));
                let mut memory = vec![0xff; 0x400];
                for (at, bytes) in [
                    (0x100 + to_parameters, &0x200u64.to_le_bytes()[..width]),
                    (0x200 + to_length, &(text.len() as u16).to_le_bytes()),
                    (0x200 + to_text, &0x300u64.to_le_bytes()[..width]),
                    (0x300, &text),
                ] {
                    memory[at..][..bytes.len()].copy_from_slice(bytes);
                }
                in_memory(0x100, width, |at, length| {
                    Some(memory[..readable].get(at..)?.get(..length)?.to_vec())
                })
            };
            assert_eq!(found(r"C:\Åsa\app\", 0x400).as_deref(), Some(r"C:\Åsa\app"));
            assert_eq!(found(r"C:\", 0x400).as_deref(), Some(r"C:\"));
            assert_eq!(found(r"C:\half", 0x400), None);
            assert_eq!(found(r"C:\app\", 0x302), None);
        }
    }
}
