//! Claude Desktop's settings on Windows, where it may be a packaged (MSIX) app.

use std::fs;
use std::path::{Path, PathBuf};

/// The file that the app reads. Later Store builds keep it under `Claude-Data`. An earlier one is
/// given its private copy by Windows if there is one, else the `usual` file, and creates a private
/// one if there is neither.
pub fn settings(local_app_data: &Path, usual: PathBuf) -> PathBuf {
    let name = usual.file_name().unwrap_or_default();
    if let Some(data) = folders(&local_app_data.join("Claude-Data"), "claude_").first() {
        return data.join(name);
    }
    let mut private = folders(&local_app_data.join("Packages"), "Claude_");
    for file in &mut private {
        file.extend(["LocalCache", "Roaming", "Claude"]);
        file.push(name);
    }
    let existing = private.iter().chain([&usual]).find(|file| file.is_file());
    existing.or(private.first()).unwrap_or(&usual).clone()
}

/// Those in `parent` whose names begin with `prefix`, sorted.
fn folders(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut found = Vec::from_iter(named.map(|entry| entry.path()).filter(|path| path.is_dir()));
    found.sort();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_the_one_that_windows_would_give_the_app() {
        let folder = tempfile::tempdir().unwrap();
        let local = folder.path().join("Local");
        let usual = folder.path().join("Roaming/Claude/config.json");
        let private = local.join("Packages/Claude_x1/LocalCache/Roaming/Claude/config.json");
        let found = || settings(&local, usual.clone());
        let write = |file: &Path| {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "{}").unwrap();
        };

        write(&local.join("Packages/Other_x1/LocalCache/Roaming/Claude/config.json"));
        assert_eq!(found(), usual);
        fs::create_dir_all(local.join("Packages/Claude_x1")).unwrap();
        assert_eq!(found(), private);
        write(&usual);
        assert_eq!(found(), usual);
        write(&private);
        assert_eq!(found(), private);
        let data = local.join("Claude-Data/claude_x1");
        fs::create_dir_all(&data).unwrap();
        assert_eq!(found(), data.join("config.json"));
    }
}
