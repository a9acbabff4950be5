//! What stands in for a result, or a part of one, that can't be passed on as it is.

use std::path::{Path, PathBuf};

use crate::json;

pub fn saved(path: &Path, bytes: usize) -> String {
    format!(
        "The tool ran, but its result is too large to send ({bytes} bytes). It is saved for an hour or more in this file, which \
         you can search or read in parts: {}",
        path.display()
    )
}

pub fn not_saved(bytes: usize, cause: &std::io::Error) -> String {
    format!(
        "The tool ran, but its result is too large to send ({bytes} bytes), and saving it failed: {cause}."
    )
}

pub fn not_mcp(result: &str) -> String {
    format!("The tool ran. Its answer is not an MCP tool result, and was: {result}")
}

/// What stands in for a picture that a model can't be shown. `size` is given if that is the reason.
pub fn picture_saved(size: Option<(usize, usize)>, path: std::io::Result<PathBuf>) -> String {
    let why = match size {
        Some((width, height)) => {
            format!("at {width} by {height} pixels it is over a model's limit of 8,000 on a side")
        }
        None => "it is no PNG, JPEG, GIF or WebP, and a model takes no other".to_owned(),
    };
    match path {
        Ok(path) => format!(
            "The tool gave a picture that is not shown, as {why}. Convert, crop or scale it before you look at it. It is \
             saved for an hour or more in this file: {}",
            path.display()
        ),
        Err(cause) => format!(
            "The tool gave a picture that is not shown, as {why}. Saving it failed: {cause}."
        ),
    }
}

pub fn not_a_block(block: &str) -> String {
    format!("This part of the result is not valid MCP content. It was: {block}")
}

pub fn broken_media(kind: &str) -> String {
    format!(
        "The result's {kind} was left out, because its data is not valid base64 or it has no type."
    )
}

pub fn audio(mime: &str, bytes: usize) -> String {
    format!(
        "The result had {bytes} bytes of audio, which this version of MCP can't carry. Its type: {}",
        json::text(mime)
    )
}

pub fn link(block: &str) -> String {
    format!("The result links to a resource: {block}")
}

pub fn structured(value: &str) -> String {
    format!("The result's structured content: {value}")
}
