//! Looking up the project of a folder. All of this blocks.

mod reftable;

use std::path::{Component, Path, PathBuf, Prefix};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use tabmux_core::model::Project;
use tabmux_core::text::{digest, label};

use crate::files::denial;

/// The nearest git working tree that is no submodule, or else the folder itself. The home folder and the root are never one.
pub fn of_folder(folder: &Path) -> Option<Project> {
    let folder = real_path(folder)?;
    let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
    let may_be_one = |folder: &&Path| folder.parent().is_some() && Some(*folder) != home.as_deref();
    let mut trees = folder
        .ancestors()
        .take_while(may_be_one)
        .filter_map(|root| Some((root, git_folder(root)?)));
    let Some((mut root, mut git)) = trees.next() else {
        return may_be_one(&&*folder).then(|| Project {
            root: text(&folder),
            ..Project::default()
        });
    };
    for (outer, its_git) in trees {
        let is_it = |(_, path): &(String, String)| outer.join(path) == root;
        if !settings(&outer.join(".gitmodules"), "path")
            .iter()
            .any(is_it)
        {
            break;
        }
        (root, git) = (outer, its_git);
    }
    let shared = shared_folder(&git);
    Some(Project {
        root: text(root),
        repository: Some(text(&shared)),
        branch: branch(root),
        created: created(root),
        remotes: remotes(&shared, root),
    })
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The git folder that all worktrees of a repository share.
fn shared_folder(git: &Path) -> PathBuf {
    let shared = git.join(first_line(&git.join("commondir")).unwrap_or_default());
    dunce::canonicalize(shared).unwrap_or(git.to_owned())
}

/// When a working tree was made. git writes `commondir` once, which serves where no birth times are kept.
pub fn created(root: &Path) -> Option<u64> {
    let git = git_folder(root)?;
    let added = fs::metadata(git.join("commondir")).and_then(|file| file.modified());
    added
        .or_else(|_| fs::metadata(git)?.created())
        .ok()
        .map(unix_millis)
}

pub fn unix_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}

/// See [`Project::remotes`].
fn remotes(shared: &Path, root: &Path) -> Vec<String> {
    let name = |(section, url): (String, String)| {
        let path = Path::new(url.strip_prefix("file://").unwrap_or(&url));
        if path.is_absolute() || !url.contains(':') {
            let folder = Some(root.join(path)).filter(|folder| is_local(folder))?;
            return Some(text(&shared_folder(&git_folder(&folder).unwrap_or(folder))));
        }
        // `git@host:team/app.git` and `https://host/team/app` are one repository.
        let address = url
            .rsplit("://")
            .next()?
            .rsplit('@')
            .next()?
            .replacen(':', "/", 1);
        let address = address.trim_end_matches('/').trim_end_matches(".git");
        (section == r#"remote "origin""#).then(|| digest(&[&address.to_lowercase()]))
    };
    let urls = settings(&shared.join("config"), "url").into_iter();
    urls.filter(|(section, _)| section.starts_with("remote "))
        .filter_map(name)
        .collect()
}

/// Each value of a key in one of git's config files, after the name of its section.
fn settings(file: &Path, key: &str) -> Vec<(String, String)> {
    let (text, mut section, mut found) = (read(file).unwrap_or_default(), "", Vec::new());
    for line in text.lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            section = header.split(']').next().unwrap_or_default();
        } else if let Some((name, value)) = line.split_once('=')
            && name.trim().eq_ignore_ascii_case(key)
        {
            found.push((
                section.to_owned(),
                value.trim().trim_matches('"').to_owned(),
            ));
        }
    }
    found
}

/// On Windows, merely looking at `\\host\share` would log in to that host.
pub fn is_local(folder: &Path) -> bool {
    let is_share = matches!(folder.components().next(), Some(Component::Prefix(start)) if !matches!(start.kind(), Prefix::Disk(_)));
    folder.is_absolute() && !is_share
}

/// A folder that is closed to the broker is still where its sessions and servers work.
pub fn real_path(folder: &Path) -> Option<PathBuf> {
    match dunce::canonicalize(folder) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && folder.is_absolute() => {
            denial::note(folder, &error);
            Some(folder.to_owned())
        }
        real => real.ok(),
    }
}

/// The branch that a working tree is on, or the start of the commit's id.
pub fn branch(root: &Path) -> Option<String> {
    let git = git_folder(root)?;
    let mut head = first_line(&git.join("HEAD"))?;
    if head == reftable::STAND_IN {
        // git may merge its tables, and remove the old ones, while they are read.
        head = reftable::head(&git).or_else(|| reftable::head(&git))?;
    }
    Some(label(
        head.strip_prefix("ref: refs/heads/").or(head.get(..8))?,
        100,
    ))
}

/// Where git keeps a working tree's own state. In a linked worktree, `.git` is a file that names it.
fn git_folder(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    match first_line(&dot_git) {
        Some(link) => Some(root.join(link.strip_prefix("gitdir:")?.trim())),
        // A worktree whose link can't be read must not pass for a part of the tree around it.
        None => (dot_git.is_file() || dot_git.join("HEAD").is_file()).then_some(dot_git),
    }
}

/// Only a regular file is opened, as a pipe would never end.
pub fn read(file: &Path) -> Option<String> {
    let text = file.is_file().then(|| fs::read_to_string(file))?;
    text.inspect_err(|error| denial::note(file, error)).ok()
}

fn first_line(file: &Path) -> Option<String> {
    Some(read(file)?.lines().next()?.trim().to_owned())
}

/// The other working trees of a project's repository that lie inside it.
pub fn inner_trees(project: &Project) -> Vec<String> {
    let list = |git: &String| fs::read_dir(Path::new(git).join("worktrees")).ok();
    let trees = project
        .repository
        .iter()
        .filter_map(list)
        .flatten()
        .flatten();
    let root = |tree: fs::DirEntry| {
        let dot_git = tree.path().join(first_line(&tree.path().join("gitdir"))?);
        dunce::canonicalize(dot_git.parent()?).ok()
    };
    trees
        .filter_map(root)
        .filter(|root| root.starts_with(&project.root) && *root != Path::new(&project.root))
        .map(|root| text(&root))
        .collect()
}
