//! Where each system keeps its browsers, in the order in which they are tried.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::os;

/// What is looked for on the path, after the usual places.
pub const NAMES: [&str; 6] = [
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "brave-browser",
    "chromium",
    "chromium-browser",
];
const ON_LINUX: [&str; 4] = [
    "/opt/google/chrome/chrome",
    "/opt/microsoft/msedge/msedge",
    "/opt/brave.com/brave/brave",
    "/usr/bin/chromium",
];
/// Each app's name and its bundle's id.
const ON_MACOS: [(&str, &str); 4] = [
    ("Google Chrome", "com.google.chrome"),
    ("Microsoft Edge", "com.microsoft.edgemac"),
    ("Brave Browser", "com.brave.browser"),
    ("Chromium", "org.chromium.chromium"),
];
const ON_WINDOWS: [&str; 4] = [
    r"Google\Chrome\Application\chrome.exe",
    r"Microsoft\Edge\Application\msedge.exe",
    r"BraveSoftware\Brave-Browser\Application\brave.exe",
    r"Chromium\Application\chrome.exe",
];

pub fn usual() -> Vec<PathBuf> {
    let user = env::home_dir().unwrap_or_default();
    match env::consts::OS {
        "macos" => on_macos(&user, os::browser_for_links().as_deref()),
        "windows" => on_windows(&user, |name| env::var(name).ok()),
        _ => ON_LINUX.map(PathBuf::from).into(),
    }
}

/// macOS can't tell a headless copy of an app from the person's own, and may hand it their links and
/// their clicks in the Dock. So a browser that is no app comes first, and the one for links last.
fn on_macos(user: &Path, for_links: Option<&str>) -> Vec<PathBuf> {
    let in_roots = |(app, _)| {
        let inside = format!("Applications/{app}.app/Contents/MacOS/{app}");
        [Path::new("/"), user].map(|root| root.join(&inside))
    };
    let mut apps = Vec::from_iter(ON_MACOS.into_iter().flat_map(in_roots));
    apps.sort_by_key(|program| for_links.is_some_and(|id| is_app(program, id)));
    [headless_shells(user), apps].concat()
}

/// Whether a program is that of the Mac app with this id.
pub fn is_app(program: &Path, id: &str) -> bool {
    let is_it = |(app, its): &(&str, &str)| program.ends_with(app) && its.eq_ignore_ascii_case(id);
    ON_MACOS.iter().any(is_it)
}

/// Those that Playwright has installed on a Mac, the newest first. Before Chrome 143 they had another name.
fn headless_shells(user: &Path) -> Vec<PathBuf> {
    let folders = fs::read_dir(user.join("Library/Caches/ms-playwright"));
    let numbered = |folder: fs::DirEntry| {
        let name = folder.file_name().into_string().ok()?;
        let number: u32 = name
            .strip_prefix("chromium_headless_shell-")?
            .parse()
            .ok()?;
        Some((Reverse(number), folder.path()))
    };
    let mut folders = Vec::from_iter(folders.into_iter().flatten().flatten().filter_map(numbered));
    folders.sort();
    let programs = |(_, folder): (_, PathBuf)| {
        ["arm64", "x64"].map(|kind| {
            folder.join(format!(
                "chrome-headless-shell-mac-{kind}/chrome-headless-shell"
            ))
        })
    };
    folders.into_iter().flat_map(programs).collect()
}

/// Agents pass on only some variables. Edge, which every Windows has, is in a folder that few of them name.
fn on_windows(user: &Path, variable: impl Fn(&str) -> Option<String>) -> Vec<PathBuf> {
    let system = variable("SystemRoot").unwrap_or_default();
    let drive = system.get(..2).unwrap_or("C:");
    let roots = [
        ("ProgramFiles", format!(r"{drive}\Program Files")),
        ("ProgramFiles(x86)", format!(r"{drive}\Program Files (x86)")),
        ("LOCALAPPDATA", format!(r"{}\AppData\Local", user.display())),
    ];
    let roots = roots.map(|(name, usual)| variable(name).unwrap_or(usual));
    let in_roots = |inside| {
        roots
            .each_ref()
            .map(|root| format!(r"{root}\{inside}").into())
    };
    ON_WINDOWS.into_iter().flat_map(in_roots).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_mac_the_newest_headless_shell_is_first_and_the_browser_for_links_last() {
        let user = tempfile::tempdir().unwrap();
        let first = |for_links| on_macos(user.path(), for_links).remove(0);
        assert!(first(None).ends_with("Google Chrome"));
        assert!(first(Some("com.apple.safari")).ends_with("Google Chrome"));
        assert!(first(Some("com.google.Chrome")).ends_with("Microsoft Edge"));
        let all = on_macos(user.path(), Some("com.google.chrome"));
        assert!(all.last().unwrap().ends_with("Google Chrome"));

        let cache = user.path().join("Library/Caches/ms-playwright");
        for name in [
            "chromium_headless_shell-999",
            "chromium_headless_shell-1200",
            "webkit-2000",
        ] {
            fs::create_dir_all(cache.join(name)).unwrap();
        }
        assert!(first(None).starts_with(cache.join("chromium_headless_shell-1200")));
    }

    #[test]
    fn on_windows_a_folder_that_the_agent_did_not_name_is_where_it_usually_is() {
        let places = on_windows(r"D:\Users\u".as_ref(), |name| match name {
            "SystemRoot" => Some(r"D:\Windows".into()),
            "ProgramFiles" => Some(r"E:\Apps".into()),
            _ => None,
        });
        for place in [
            r"D:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
            r"D:\Users\u\AppData\Local\Google\Chrome\Application\chrome.exe",
            r"E:\Apps\Google\Chrome\Application\chrome.exe",
        ] {
            assert!(places.contains(&place.into()), "{place}");
        }
    }
}
