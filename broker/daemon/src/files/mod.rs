//! What a claiming tab may read of its session's folder: where its document is, and pictures. This blocks.

pub mod denial;
mod folder;
mod image;
mod locate;

use std::path::Path;

use tabmux_core::files::{FileAnswer, FileRequest, Locate, ReadImage, Readable};

use self::folder::Folder;

const NO_FOLDER: &str = "This session has no folder that a page may read in: `/` is never one, nor is one on another \
    machine, and the home folder only if it was chosen. To name one, give tabmux-shim `--project FOLDER` in the agent's MCP settings.";

/// Answers a request from inside the first of `folders` that a page may read in, or refuses it with their sentence.
pub fn answer(folders: Result<Vec<Readable>, &'static str>, request: FileRequest) -> FileAnswer {
    let real = |path: &Path| dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let home = real(&std::env::home_dir().unwrap_or_default());
    let is_fit = |Readable { path, is_chosen }: &&Readable| {
        let folder = real(path.as_ref());
        folder.parent().is_some() && (*is_chosen || !home.starts_with(folder))
    };
    let fit = folders.iter().flatten().find(is_fit);
    let message = fit
        .is_none()
        .then(|| *folders.as_ref().err().unwrap_or(&NO_FOLDER));
    let folder = fit.and_then(|Readable { path, .. }| {
        let folder = Folder::open(path).inspect_err(|error| denial::note(path.as_ref(), error));
        folder.ok()
    });
    match request {
        FileRequest::Locate(Locate {
            id,
            name,
            first_line,
            hint,
        }) => {
            let find = |folder| {
                locate::find(
                    &folder,
                    &name.0.unwrap_or_default(),
                    first_line.0.as_deref(),
                    hint.0.as_deref(),
                )
            };
            let candidates = folder.map(find).unwrap_or_default();
            FileAnswer::Located {
                id,
                path: candidates
                    .first()
                    .filter(|_| candidates.len() == 1)
                    .cloned(),
                candidates,
                message,
            }
        }
        FileRequest::ReadImage(ReadImage {
            id,
            path,
            include_data,
        }) => {
            let read = match fit {
                Some(_) => image::read(folder, &path.0.unwrap_or_default(), include_data.is_true()),
                None => Err(image::OUTSIDE),
            };
            FileAnswer::Image {
                id,
                ok: read.is_ok(),
                reason: read.as_ref().err().copied(),
                image: read.ok(),
                message,
            }
        }
    }
}
