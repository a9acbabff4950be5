//! The files of `web/`, and joining ES modules into one classic script, so that a build needs no Node.
//!
//! The rule: drop each `import`, each `@import` line and each `export ` prefix, and put each module
//! after those that it imports. So a module renames nothing that it imports, and no two modules of
//! one script declare the same name.

use include_dir::{Dir, include_dir};
use url::Url;

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../web");

/// A text file, by its path from `web/`.
pub fn file(path: &str) -> Option<&'static str> {
    WEB.get_file(path.strip_prefix('/')?)?.contents_utf8()
}

/// A module and all that it imports, as the body of a function.
pub fn join(entry: &str) -> String {
    let mut script = String::from("\"use strict\";\n");
    add(entry.to_owned(), &mut Vec::new(), &mut script);
    script
}

/// The same as a whole script, which declares no global.
pub fn isolated(entry: &str) -> String {
    format!("(() => {{\n{}}})();\n", join(entry))
}

fn add(path: String, added: &mut Vec<String>, script: &mut String) {
    if added.contains(&path) {
        return;
    }
    added.push(path.clone());
    let module = file(&path).unwrap_or_else(|| panic!("{path} is not among the files"));
    let (mut own, mut is_import) = (String::from("\n"), false);
    for line in module.lines() {
        is_import |= line.starts_with("import ");
        if !is_import && !line.starts_with("/** @import ") {
            own.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        } else if is_import && let Some(target) = line.split('"').nth(1) {
            add(resolve(&path, target), added, script);
            is_import = false;
        }
    }
    script.push_str(&own);
}

/// The path of what the module at `path` imports as `target`.
fn resolve(path: &str, target: &str) -> String {
    let module = Url::parse("web:/").and_then(|root| root.join(path)?.join(target));
    module.map_or_else(|_| target.to_owned(), |url| url.path().to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    /// A second function of one name would replace the first without any error.
    #[test]
    fn no_two_modules_of_a_script_declare_the_same_name() {
        let mut entries = Vec::from_iter(super::WEB.entries());
        while let Some(entry) = entries.pop() {
            entries.extend(entry.children());
            let entry = &*format!("/{}", entry.path().display());
            if !entry.ends_with(".js") {
                continue;
            }
            let (script, mut names) = (super::join(entry), BTreeSet::new());
            let keywords = [
                "async function ",
                "function* ",
                "function ",
                "class ",
                "const ",
                "let ",
            ];
            for line in script.lines() {
                let rest = keywords
                    .iter()
                    .find_map(|keyword| line.strip_prefix(keyword));
                if let Some(name) = rest.and_then(|rest| rest.split([' ', '(', ';']).next()) {
                    assert!(names.insert(name), "{name} is declared twice in {entry}");
                }
            }
            assert!(entry != "/script/main.js" || names.contains("main"));
        }
    }
}
