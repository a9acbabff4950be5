//! Keeping up with agents that change their folder, and with working trees that appear or change their branch.

use std::rc::Rc;

use tabmux_core::engine::Input;
use tabmux_core::json::Private;
use tabmux_core::model::{Project, SessionId, WorkingTree};

use crate::blocking::blocking;
use crate::broker::Broker;
use crate::{os, process, projects};

/// Looks where a session's agent is. This comes before its lines, so that the very next call goes to the new project.
pub async fn before_lines(broker: &Rc<Broker>, id: SessionId) {
    let may_have_moved = |&(pid, folder): &(u32, &str)| !os::is_still_in(pid, folder);
    let Some(pid) = broker.ask(|engine, _| Some(engine.followed(id).filter(may_have_moved)?.0))
    else {
        return;
    };
    let look = move || process::working_directory(pid);
    let folder = match os::FOLDER_MAY_BLOCK {
        true => blocking(look).await,
        false => look(),
    };
    report(broker, id, folder);
}

/// Looks at every agent and every project, so that lists and the status are right between calls too.
pub async fn all(broker: &Rc<Broker>) {
    let (agents, trees, mut changed) = broker.ask(|engine, _| {
        (
            engine.all_followed(),
            engine.working_trees(),
            engine.session_projects(),
        )
    });
    if agents.is_empty() && trees.is_empty() && changed.is_empty() {
        return;
    }
    let before =
        |id| broker.ask(|engine, _| engine.followed(id).map(|(_, folder)| folder.to_owned()));
    let known: Vec<_> = agents.iter().map(|&(id, _)| (id, before(id))).collect();
    let (folders, trees, changed) = blocking(move || {
        let folders: Vec<_> = agents
            .iter()
            .map(|&(_, pid)| process::working_directory(pid))
            .collect();
        let look = |root: String| {
            let tree = WorkingTree {
                branch: projects::branch(root.as_ref()),
                created: projects::created(root.as_ref()),
            };
            (root, tree)
        };
        changed.retain(|(folder, known)| has_changed(folder, known));
        (folders, trees.into_iter().map(look).collect(), changed)
    })
    .await;
    broker.feed(Input::WorkingTrees(Private(trees)));
    for (folder, _) in changed {
        broker.feed(Input::ProjectChanged(folder));
    }
    for ((id, known), folder) in known.into_iter().zip(folders) {
        // A call may have brought later news meanwhile.
        if before(id) == known {
            report(broker, id, folder);
        }
    }
}

/// Whether a plain folder has become a repository, or a working tree has been made anew. One that
/// is only gone stays the session's project, so that it never falls to the tree around it.
fn has_changed(folder: &str, known: &Project) -> bool {
    let now = || projects::of_folder(folder.as_ref());
    match known.repository {
        None => now().is_some_and(|now| now.repository.is_some()),
        Some(_) => {
            projects::created(known.root.as_ref()).is_some_and(|time| known.created != Some(time))
                && now().is_some()
        }
    }
}

fn report(broker: &Rc<Broker>, id: SessionId, folder: Option<String>) {
    let is_news = |folder: &String| {
        broker.ask(|engine, _| {
            engine
                .followed(id)
                .is_some_and(|(_, known)| known != folder)
        })
    };
    if let Some(folder) = folder.filter(is_news) {
        broker.feed(Input::AgentMoved(id, folder));
    }
}
