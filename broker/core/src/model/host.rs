//! Telling a session that a person sits in front of from one that runs in the background.

use serde::{Deserialize, Serialize};
use tabmux_proto::greeting::SessionHello;

use crate::text::label;

/// Programs with a window, by the start of a name that Linux may have cut to 15 characters.
const DESKTOP_APPS: &[(&str, &str)] = &[
    ("alacritty", "Alacritty"),
    ("claude-desktop", "Claude"),
    ("code", "VS Code"),
    ("codium", "VSCodium"),
    ("cursor", "Cursor"),
    ("foot", "foot"),
    ("ghostty", "Ghostty"),
    ("gnome-terminal", "GNOME Terminal"),
    ("idea", "IntelliJ IDEA"),
    ("itermserver", "iTerm"),
    ("kgx", "GNOME Console"),
    ("kitty", "kitty"),
    ("konsole", "Konsole"),
    ("mintty", "mintty"),
    ("positron", "Positron"),
    ("ptyxis", "Ptyxis"),
    ("pycharm", "PyCharm"),
    ("rstudio", "RStudio"),
    ("terminator", "Terminator"),
    ("tilix", "Tilix"),
    ("warp", "Warp"),
    ("wezterm", "WezTerm"),
    ("windowsterminal", "Windows Terminal"),
    ("windsurf", "Windsurf"),
    ("xfce4-terminal", "Xfce Terminal"),
    ("xterm", "xterm"),
    ("zed", "Zed"),
];
/// These name a terminal session, but also run commands that have no terminal.
const TERMINAL_HOSTS: &[(&str, &str)] = &[
    ("emacs", "Emacs"),
    ("mosh-server", "mosh"),
    ("nvim", "Neovim"),
    ("screen", "screen"),
    ("sshd", "sshd"),
    ("tmux", "tmux"),
    ("vim", "Vim"),
    ("zellij", "Zellij"),
];
const MANAGERS: &[&str] = &[
    "anacron",
    "atd",
    "cron",
    "crond",
    "gitlab-runner",
    "launchd",
    "runner.worker",
    "runsv",
    "services",
    "supervisord",
    "svchost",
    "systemd",
];

/// Programs that start another and stay until it ends.
const WRAPPERS: &[&str] = &[
    "bash",
    "bunx",
    "cmd",
    "dash",
    "fish",
    "npm",
    "npx",
    "pnpm",
    "powershell",
    "pwsh",
    "sh",
    "yarn",
    "zsh",
];

/// One of a session's ancestors.
#[derive(Debug, Default)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub exe: String,
    pub args: Vec<String>,
}

impl Process {
    /// Its first argument that is no flag, which for an interpreter is the script or the module.
    pub(super) fn script(&self) -> Option<&str> {
        let mut args = self.args.iter().skip(1).map(String::as_str);
        args.find(|arg| !arg.starts_with('-'))
    }
}

/// In the order of their claim to a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostKind {
    Background,
    #[default]
    Unknown,
    Terminal,
}

/// Where a session runs, and under which terminal or editor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub kind: HostKind,
    pub app: Option<String>,
}

/// The label of the session that greeted with `hello`.
pub fn of_session(hello: &SessionHello, ancestors: &[Process]) -> Host {
    let in_ci = hello
        .env
        .get("CI")
        .is_some_and(|ci| !matches!(&*ci.trim().to_lowercase(), "" | "0" | "false"));
    classify(ancestors, hello.terminal, in_ci)
}

/// `ancestors` starts with the shim's parent.
fn classify(ancestors: &[Process], has_terminal: bool, in_ci: bool) -> Host {
    let background = Host {
        kind: HostKind::Background,
        app: None,
    };
    if ancestors.iter().any(is_hidden_host) || in_ci && !has_terminal {
        return background;
    }
    if has_terminal {
        let app = ancestors
            .iter()
            .find_map(|p| desktop_app(p).or_else(|| known(p, TERMINAL_HOSTS)));
        return Host {
            kind: HostKind::Terminal,
            app,
        };
    }
    for (depth, process) in ancestors.iter().enumerate() {
        if let Some(app) = desktop_app(process) {
            return Host {
                kind: HostKind::Terminal,
                app: Some(app),
            };
        }
        if MANAGERS.contains(&&*name(process)) {
            return background;
        }
        // Whoever started Codex's shared daemon says nothing about this session, unless it is an app's own.
        let is_shared = name(process).starts_with("codex")
            && process
                .args
                .iter()
                .any(|arg| arg == "app-server" || arg == "daemon")
            && ancestors.get(depth + 1).and_then(desktop_app).is_none();
        if is_shared || known(process, TERMINAL_HOSTS).is_some() {
            break;
        }
    }
    Host::default()
}

/// Whether it is a shell or a package runner, or runs the npm package's launcher.
pub fn is_wrapper(process: &Process) -> bool {
    let name = name(process);
    let is_launcher = |script: &String| {
        let script = std::path::Path::new(script);
        script.ends_with("bin/tabmux")
            || script.ends_with(".bin/tabmux")
            || script.ends_with("tabmux/run.cjs")
    };
    WRAPPERS.iter().any(|known| is_program(&name, known))
        || process.args.get(1).is_some_and(is_launcher)
}

fn name(process: &Process) -> String {
    process
        .name
        .to_lowercase()
        .trim_end_matches(".exe")
        .to_owned()
}

/// Whether a name in lower case is that of a known program, perhaps with a version or a part after it.
pub(super) fn is_program(name: &str, known: &str) -> bool {
    name.strip_prefix(known)
        .is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
}

fn known(process: &Process, table: &[(&str, &str)]) -> Option<String> {
    let name = name(process);
    table
        .iter()
        .find(|(start, _)| is_program(&name, start))
        .map(|&(_, app)| app.to_owned())
}

fn desktop_app(process: &Process) -> Option<String> {
    // Python runs from an app bundle inside its framework, and is no desktop app for that.
    let bundle = process
        .exe
        .split('/')
        .find_map(|folder| folder.strip_suffix(".app"));
    let bundle = bundle
        .filter(|_| name(process) != "python")
        .map(|app| label(app, 40));
    // On Windows, Claude Desktop and Claude Code are both claude.exe.
    let claude = [r"\AnthropicClaude\", r"\WindowsApps\Claude_"]
        .iter()
        .any(|folder| process.exe.contains(folder));
    bundle
        .or_else(|| claude.then(|| "Claude".to_owned()))
        .or_else(|| known(process, DESKTOP_APPS))
}

/// Claude Code's hosts for sessions that no one is looking at.
fn is_hidden_host(process: &Process) -> bool {
    let args: Vec<&str> = match &process.args[..] {
        [title] => title.split_whitespace().collect(),
        args => args.iter().map(String::as_str).collect(),
    };
    let is_script = |arg: &&&str| arg.ends_with(".js") || arg.ends_with("/claude");
    let scripts = args.iter().skip(1).take_while(is_script).count();
    let (program, args) = args.split_at(args.len().min(1 + scripts));
    let is_claude = program
        .iter()
        .chain([&&*process.exe])
        .any(|part| part.to_lowercase().contains("claude"));
    let mut flags = args
        .iter()
        .take_while(|arg| !matches!(**arg, "--" | "-p" | "--print"));
    match args {
        ["bg-spare" | "bg-pty-host", ..] => true,
        ["daemon" | "--daemon", "run" | "--run", ..] | ["--daemon-run", ..] => is_claude,
        _ => flags.any(|flag| matches!(*flag, "--bg-spare" | "--bg-pty-host")),
    }
}

#[cfg(test)]
mod tests {
    use super::HostKind::*;
    use super::*;

    /// Each ancestor is its arguments, joined by `|`.
    fn host(ancestors: &[&str], has_terminal: bool) -> (HostKind, Option<String>) {
        let process = |line: &&str| {
            let args: Vec<String> = line.split('|').map(String::from).collect();
            let name = args[0].rsplit(['/', '\\']).next().unwrap().to_owned();
            Process {
                pid: 1,
                name,
                exe: args[0].clone(),
                args,
            }
        };
        let Host { kind, app } = classify(
            &ancestors.iter().map(process).collect::<Vec<_>>(),
            has_terminal,
            false,
        );
        (kind, app)
    }

    #[test]
    fn claude_codes_hidden_hosts_are_background_even_with_a_terminal() {
        for hidden in [
            "claude|bg-spare",
            "claude|--bg-pty-host|/tmp/s",
            "claude bg-pty-host --socket s",
            "node|/lib/claude-code/cli.js|daemon|run",
            r"C:\bin\claude.exe|--verbose|--bg-spare",
        ] {
            assert_eq!(
                host(&["claude", hidden, "kitty"], true),
                (Background, None),
                "{hidden}"
            );
        }
    }

    #[test]
    fn the_same_words_in_a_prompt_or_another_program_do_not_count() {
        for visible in [
            "claude|-p|bg-spare",
            "claude|daemon run is slow",
            "claude -p is --bg-spare on",
            "ipfs|daemon|run",
        ] {
            assert_eq!(
                host(&[visible, "zsh", "kitty"], true),
                (Terminal, Some("kitty".into())),
                "{visible}"
            );
        }
    }

    #[test]
    fn the_nearest_app_names_a_terminal_session_on_every_system() {
        let helper = "/Applications/Visual Studio Code.app/Contents/Frameworks/Code Helper.app/Contents/MacOS/Code Helper";
        for (ancestors, has_terminal, app) in [
            (
                &["claude", "tmux: server", "systemd"][..],
                true,
                Some("tmux"),
            ),
            (
                &["codex", "bash", "gnome-terminal-", "systemd"],
                true,
                Some("GNOME Terminal"),
            ),
            (&["claude", "login", "systemd"], true, None),
            (
                &[
                    "/L/Python.framework/Python.app/Contents/MacOS/Python",
                    helper,
                ],
                true,
                Some("Visual Studio Code"),
            ),
            (
                &["/Applications/Claude.app/Contents/MacOS/Claude", "launchd"],
                false,
                Some("Claude"),
            ),
            (
                &["codex|app-server", "/usr/share/cursor/cursor"],
                false,
                Some("Cursor"),
            ),
            (
                &["claude.exe", "pwsh.exe", r"C:\W\WindowsTerminal.exe"],
                true,
                Some("Windows Terminal"),
            ),
            (
                &[r"C:\U\AnthropicClaude\app-1\claude.exe", "explorer.exe"],
                false,
                Some("Claude"),
            ),
        ] {
            assert_eq!(
                host(ancestors, has_terminal),
                (Terminal, app.map(String::from)),
                "{ancestors:?}"
            );
        }
    }

    #[test]
    fn without_a_terminal_only_a_manager_or_ci_tells() {
        assert_eq!(
            host(&["claude", "sh", "CRON", "systemd"], false),
            (Background, None)
        );
        assert_eq!(
            host(&["claude.exe", "svchost.exe"], false),
            (Background, None)
        );
        assert_eq!(classify(&[], false, true).kind, Background);
        assert_eq!(
            host(&["codex|app-server", "systemd"], false),
            (Unknown, None)
        );
        assert_eq!(host(&["claude", "sshd", "systemd"], false), (Unknown, None));
        assert_eq!(host(&[], false), (Unknown, None));
    }
}
