//! Projects, and the dev servers that serve pages from them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::host::Process;
use crate::text::{digest, label};

/// A git working tree, or without git a folder with what lies below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// Its real path.
    pub root: String,
    /// The git folder that all worktrees of its repository share.
    pub repository: Option<String>,
    /// As it was when the project was looked up.
    pub branch: Option<String>,
    /// When git made the working tree, in Unix milliseconds. It tells apart two that had one path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<u64>,
    /// What it is a clone of: the `repository` of each remote on this computer, and a digest of `origin`'s address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remotes: Vec<String>,
}

/// The git working tree that is at a project's root now.
#[derive(Debug)]
pub struct WorkingTree {
    pub branch: Option<String>,
    /// See [`Project::created`].
    pub created: Option<u64>,
}

/// Where one load of a page comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Served {
    /// A site with no project: a public origin, or a forwarder's page that states no folder.
    #[default]
    Elsewhere,
    From(Server),
    Doubt(Doubt),
}

/// Why the project of a page on loopback is not known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    ServerDown,
    ServerIsNewer,
    FolderGone,
    SeveralServers,
    OtherRepository,
    PortChangedProject,
}

/// The project that a page is served from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub project: Project,
    /// For an app that gives no name. It is the same on every port, and in every worktree.
    pub name: String,
    /// The folder as the page stated it. It can be an attached machine's only if this is no dev server.
    pub stated: Option<String>,
    /// A process of this user's on this computer bears out the stated folder.
    #[serde(default)]
    pub is_confirmed: bool,
}

/// Where a session works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub folder: String,
    /// The process whose working directory `folder` follows, if any.
    pub agent_pid: Option<u32>,
    pub project: Option<Project>,
    /// On another machine, where no folder can be looked up: the worktrees inside its project.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inner_trees: Vec<String>,
}

impl Served {
    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::From(server) => Some(server),
            Self::Elsewhere | Self::Doubt(_) => None,
        }
    }

    pub fn project(&self) -> Option<&Project> {
        Some(&self.server()?.project)
    }

    pub fn doubt(&self) -> Option<Doubt> {
        match self {
            Self::Doubt(doubt) => Some(*doubt),
            Self::Elsewhere | Self::From(_) => None,
        }
    }

    /// Whether `--dev-servers` lets the page connect. One in doubt may, so that the cause can be shown.
    pub fn may_be_dev_server(&self) -> bool {
        self.doubt().is_some() || self.server().is_some_and(Server::is_dev_server)
    }
}

impl Doubt {
    /// Whether the evidence disagrees, so that the tab serves nobody. Otherwise evidence is lacking.
    pub fn is_conflict(&self) -> bool {
        match self {
            Self::ServerDown | Self::ServerIsNewer | Self::FolderGone => false,
            Self::SeveralServers | Self::OtherRepository | Self::PortChangedProject => true,
        }
    }

    /// The cause and its remedy, for the person and for an agent.
    pub fn sentence(&self) -> &'static str {
        match self {
            Self::ServerDown => {
                "Its server was not running when it connected, so its project is not known. Start the server and reload the tab."
            }
            Self::ServerIsNewer => {
                "It was loaded before the server on its port started, so its project is not known. Reload the tab."
            }
            Self::FolderGone => {
                "The folder that it was served from has been removed. Restart its server and reload the tab."
            }
            Self::SeveralServers => {
                "Programs of different projects or users listen on its port. Give the dev server a port of its own and open that."
            }
            Self::OtherRepository => {
                "It states a folder outside the repository of the server on its port. Start the server in that folder, or correct the page's `project`, and reload the tab."
            }
            Self::PortChangedProject => {
                "Its port passed to another project while it was not connected, and it may have reloaded since. Reload the tab."
            }
        }
    }
}

impl Project {
    /// Whether the two are one working tree, whatever its branch. One that is added again at the same path is another.
    pub fn is_same(&self, other: &Self) -> bool {
        let times = self.created.zip(other.created);
        self.root == other.root && times.is_none_or(|(own, others)| own == others)
    }

    /// Whether a tab of the project `other` is this project's own.
    pub fn owns(&self, other: &Self) -> bool {
        let (own, others) = (Path::new(&self.root), Path::new(&other.root));
        let are_plain = self.repository.is_none() && other.repository.is_none();
        self.is_same(other) || are_plain && (others.starts_with(own) || own.starts_with(others))
    }

    /// For a linked worktree, a name of this computer that follows from its folder.
    pub fn own_host(&self) -> Option<String> {
        let root = Path::new(&self.root);
        self.repository
            .as_ref()
            .filter(|shared| !Path::new(shared).starts_with(root))?;
        let name = root.file_name()?.to_str()?.to_ascii_lowercase();
        let words = Vec::from_iter(
            name.split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|it| !it.is_empty()),
        );
        // A name that loses letters here could be another worktree's.
        let label = match words.join("-") {
            label if name.is_ascii() && (1..=63).contains(&label.len()) => label,
            _ => digest(&[&self.root]),
        };
        Some(format!("{label}.localhost"))
    }

    /// Whether the two are worktrees or clones of one repository.
    pub fn is_sibling(&self, other: &Self) -> bool {
        let is_others =
            |name| other.repository.as_ref() == Some(name) || other.remotes.contains(name);
        self.repository.iter().chain(&self.remotes).any(is_others)
    }
}

impl Location {
    /// Whether a folder is in its project, going by the paths alone.
    pub fn holds(&self, folder: &str) -> bool {
        // The other machine's separator may not be ours.
        let parts = |path: &str| path.replace('\\', "/");
        let is_in = |root: &String| Path::new(&parts(folder)).starts_with(parts(root));
        self.project.as_ref().is_some_and(|own| is_in(&own.root))
            && !self.inner_trees.iter().any(is_in)
    }
}

impl Server {
    /// Whether this user serves it on this computer, which is what `--dev-servers` admits.
    pub fn is_dev_server(&self) -> bool {
        self.stated.is_none() || self.is_confirmed
    }

    /// A server that runs in `folder`, which is inside `project`. It has no `process` if the page stated that folder.
    pub fn new(project: Project, folder: &Path, process: Option<&Process>) -> Self {
        let inside = folder.strip_prefix(&project.root).unwrap_or(folder);
        // An app and its Storybook run in one folder.
        let name = inside.join(process.map_or("app", program));
        Self {
            name: label(&name.to_string_lossy(), 60),
            project,
            stated: process.is_none().then(|| folder.to_string_lossy().into()),
            is_confirmed: false,
        }
    }
}

/// What a process runs: the script or module if it names one, and never a port.
fn program(process: &Process) -> &str {
    let script = process
        .script()
        .and_then(|arg| Path::new(arg).file_stem()?.to_str());
    script
        .filter(|name| !name.contains(char::is_numeric))
        .unwrap_or(&process.name)
}
