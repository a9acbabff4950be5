//! The agents that `tabmux setup` knows. A further one is a row here.

use std::env;
use std::path::PathBuf;

use super::packaged;

/// Where an agent keeps its servers, and in what form.
pub struct Agent {
    /// As it is typed.
    pub name: &'static str,
    pub title: &'static str,
    /// It is installed if this is on `PATH`. Without one, it is if its settings' folder exists.
    pub program: Option<&'static str>,
    pub file: fn() -> PathBuf,
    pub format: Format,
    /// The member of its settings that has the servers.
    pub key: &'static str,
    /// A new entry, with an empty command. If that is a list, it holds the arguments too.
    pub blank: &'static str,
    /// The member of an entry that has its variables.
    pub env_key: &'static str,
    /// The file that takes the hook which wakes it.
    pub hooks: Option<fn() -> PathBuf>,
    /// The variable that it replaces with its window's folder. VS Code has one too, but then starts
    /// no server in a window without a folder, so it is asked for its roots instead.
    pub workspace: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// It may have comments and trailing commas.
    Json,
    /// Running sessions rewrite the file all the time, so only the agent's own command changes it.
    JsonByCommand,
    Toml,
}

/// The form that most agents share.
pub const USUAL: Agent = Agent {
    name: "",
    title: "",
    program: None,
    file: PathBuf::new,
    format: Format::Json,
    key: "mcpServers",
    blank: r#"{"command": "", "args": []}"#,
    env_key: "env",
    hooks: None,
    workspace: None,
};

pub static AGENTS: [Agent; 9] = [
    Agent {
        name: "claude-code",
        title: "Claude Code",
        program: Some("claude"),
        file: || folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
        format: Format::JsonByCommand,
        // The hook is a line for `sh`, which Windows may lack.
        hooks: match cfg!(unix) {
            true => Some(|| folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")),
            false => None,
        },
        blank: r#"{"type": "stdio", "command": "", "args": []}"#,
        ..USUAL
    },
    Agent {
        name: "codex",
        title: "Codex",
        program: Some("codex"),
        file: || folder("CODEX_HOME", ".codex").join("config.toml"),
        format: Format::Toml,
        key: "mcp_servers",
        ..USUAL
    },
    Agent {
        name: "gemini",
        title: "Gemini CLI",
        program: Some("gemini"),
        file: || {
            folder("GEMINI_CLI_HOME", "")
                .join(".gemini")
                .join("settings.json")
        },
        ..USUAL
    },
    Agent {
        name: "opencode",
        title: "opencode",
        program: Some("opencode"),
        file: || {
            let file = folder("XDG_CONFIG_HOME", ".config")
                .join("opencode")
                .join("opencode.jsonc");
            let plain = file.with_extension("json");
            if plain.exists() && !file.exists() {
                plain
            } else {
                file
            }
        },
        format: Format::Json,
        key: "mcp",
        blank: r#"{"type": "local", "command": [""]}"#,
        env_key: "environment",
        hooks: None,
        workspace: None,
    },
    Agent {
        name: "copilot",
        title: "Copilot CLI",
        program: Some("copilot"),
        file: || folder("COPILOT_HOME", ".copilot").join("mcp-config.json"),
        blank: r#"{"type": "local", "command": "", "args": [], "tools": ["*"]}"#,
        ..USUAL
    },
    Agent {
        name: "cursor",
        title: "Cursor",
        file: || user(".cursor/mcp.json"),
        workspace: Some("${workspaceFolder}"),
        ..USUAL
    },
    Agent {
        name: "vscode",
        title: "VS Code",
        file: || system_config().join("Code").join("User").join("mcp.json"),
        key: "servers",
        blank: r#"{"type": "stdio", "command": "", "args": []}"#,
        ..USUAL
    },
    Agent {
        name: "zed",
        title: "Zed",
        file: || match env::consts::OS {
            "windows" => system_config().join("Zed").join("settings.json"),
            "macos" => user(".config/zed/settings.json"),
            _ => system_config().join("zed").join("settings.json"),
        },
        key: "context_servers",
        ..USUAL
    },
    Agent {
        name: "claude-desktop",
        title: "Claude Desktop",
        file: || {
            let usual = system_config()
                .join("Claude")
                .join("claude_desktop_config.json");
            match cfg!(windows) {
                true => packaged::settings(&folder("LOCALAPPDATA", "AppData/Local"), usual),
                false => usual,
            }
        },
        ..USUAL
    },
];

fn user(path: &str) -> PathBuf {
    let mut file = env::home_dir().unwrap_or_default();
    file.extend(path.split('/'));
    file
}

fn folder(variable: &str, default: &str) -> PathBuf {
    let named = env::var_os(variable).filter(|value| !value.is_empty());
    named.map_or_else(|| user(default), PathBuf::from)
}

fn system_config() -> PathBuf {
    match env::consts::OS {
        "windows" => folder("APPDATA", "AppData/Roaming"),
        "macos" => user("Library/Application Support"),
        _ => folder("XDG_CONFIG_HOME", ".config"),
    }
}
