//! Writing the person's decisions into the config, keeping its comments and its layout.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use tabmux_core::model::{Origin, Source};
use tabmux_core::rules::Action;
use tabmux_proto::home::Home;
use toml_edit::{Array, DocumentMut, RawString, Value};

use super::{Config, FOR_DEFAULTS, LOCK, last_good, read, rules, written};
use crate::{in_place, store};

/// What the person says of an origin.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Deny,
}

/// One decision. `None` takes an earlier one back.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    Origin(Origin, Option<Verdict>),
    DevServers(Verdict),
    /// The rule for all of an app's changes.
    Changes(Source, Option<Action>),
}

/// Makes the edits in one write, so that an origin is never allowed without its rule. Returns
/// whether that changed the file.
pub fn record(home: &Home, edits: &[Edit]) -> Result<bool> {
    let _alone = store::lock(home, LOCK)?;
    let before =
        read(home).map_err(|error| anyhow!("{error:#}. Mend that first. {FOR_DEFAULTS}"))?;
    let apply = |text: String, edit| {
        Ok::<_, anyhow::Error>(edited(&home.config, &text, edit)?.unwrap_or(text))
    };
    let after = edits.iter().try_fold(before.clone(), apply)?;
    if after != before {
        in_place::write(&home.config, &after)?;
    }
    // No broker may be running to do so, and a denial must outlast a later typo.
    last_good::keep(home, &after)
        .context("the config is saved, but after a typo in it an older one would hold")?;
    Ok(after != before)
}

/// `None` if the config says so already.
fn edited(path: &Path, text: &str, edit: &Edit) -> Result<Option<String>> {
    let policy = Config::parse(path, text)?.policy;
    let mut document: DocumentMut = text.parse()?;
    match edit {
        Edit::Origin(origin, verdict) => {
            for (key, listed, its) in [
                ("allowed_origins", &policy.allowed, Verdict::Allow),
                ("denied_origins", &policy.denied, Verdict::Deny),
            ] {
                match (listed.contains(origin), *verdict == Some(its)) {
                    (true, false) => remove(list(&mut document, key), origin),
                    (false, true) => add(list(&mut document, key), origin.as_str()),
                    _ => {}
                }
            }
        }
        Edit::DevServers(verdict) if policy.allows_dev_servers == (*verdict == Verdict::Allow) => {}
        Edit::DevServers(_) => {
            let allows = !policy.allows_dev_servers;
            let flag = entry(&mut document, "allow_dev_servers", allows.into());
            let comment = flag.decor().clone();
            *flag = allows.into();
            *flag.decor_mut() = comment;
        }
        Edit::Changes(app, action) => rules::set(&mut document, &policy.rules, app, *action),
    }
    let after = super::render(&document, text);
    let is_changed = Config::parse(path, &after)?.policy != policy;
    Ok(is_changed.then_some(after))
}

fn list<'a>(document: &'a mut DocumentMut, name: &str) -> &'a mut Array {
    entry(document, name, Array::new().into())
        .as_array_mut()
        .expect("the config was checked")
}

/// The value of a key, however that is written. One that is missing is added as `default`.
fn entry<'a>(document: &'a mut DocumentMut, name: &str, default: Value) -> &'a mut Value {
    let key = written(document, name);
    if !document.contains_key(&key) {
        // The comments that end the file stay above the new key, as they may be its heading.
        let mut comments = text(Some(document.trailing()));
        if !comments.is_empty() && !comments.ends_with('\n') {
            comments.push('\n');
        }
        document.set_trailing("");
        document[name] = toml_edit::value(default);
        document
            .key_mut(name)
            .expect("it was just set")
            .leaf_decor_mut()
            .set_prefix(comments);
    }
    document[&key]
        .as_value_mut()
        .expect("the config was checked")
}

fn text(raw: Option<&RawString>) -> String {
    raw.and_then(RawString::as_str)
        .unwrap_or_default()
        .to_owned()
}

fn add(list: &mut Array, origin: &str) {
    let last = list.iter_mut().last();
    let indent = last
        .as_ref()
        .and_then(|last| Some(text(last.decor().prefix()).rsplit_once('\n')?.1.to_owned()));
    let mut after = String::new();
    if let Some(last) = last {
        after = text(last.decor().suffix());
        last.decor_mut().set_suffix("");
    }
    after += &text(Some(list.trailing()));
    // A comment after the last entry stays on that entry's line.
    let Some((comment, closing)) = after.rsplit_once('\n') else {
        return list.push(origin);
    };
    let prefix = format!("{comment}\n{}", indent.as_deref().unwrap_or("  "));
    list.push_formatted(Value::from(origin).decorated(prefix, ""));
    list.set_trailing(format!("\n{closing}"));
    list.set_trailing_comma(true);
}

fn remove(list: &mut Array, origin: &Origin) {
    let is_it = |value: &Value| {
        value
            .as_str()
            .is_some_and(|v| v.parse().as_ref() == Ok(origin))
    };
    loop {
        let Some(index) = list.iter().position(is_it) else {
            return;
        };
        // The comments around an entry may be about its neighbours, so they outlive it.
        let gone = list.remove(index);
        let around = text(gone.decor().prefix()) + &text(gone.decor().suffix());
        let next = list
            .get(index)
            .map_or(Some(list.trailing()), |next| next.decor().prefix());
        let next = text(next);
        let kept = match around.rsplit_once('\n') {
            Some((comments, _)) if next.starts_with(['\r', '\n']) => format!("{comments}{next}"),
            Some(_) => format!("{around}{}", next.trim_start()),
            None if next.contains('\n') => next,
            None => around,
        };
        match list.get_mut(index) {
            Some(next) => next.decor_mut().set_prefix(kept),
            None => list.set_trailing(if kept.contains('\n') {
                kept
            } else {
                String::new()
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(text: &str, origin: &str, verdict: Verdict) -> String {
        let edit = origin.parse().map_or(Edit::DevServers(verdict), |origin| {
            Edit::Origin(origin, Some(verdict))
        });
        edited(Path::new("c.toml"), text, &edit)
            .unwrap()
            .expect("a change")
    }

    #[test]
    fn comments_stay_where_they_were() {
        let text = "# top\r\nAllowed_Origins = [\r\n    'http://A/', # first\r\n    'http://b' # second\r\n] # end\r\n";
        assert_eq!(
            after(text, "http://c", Verdict::Allow),
            "# top\r\nAllowed_Origins = [\r\n    'http://A/', # first\r\n    'http://b', # second\r\n    \"http://c\",\r\n] # end\r\n"
        );
        for origin in ["http://a", "http://b"] {
            let denied = after(text, origin, Verdict::Deny);
            assert!(
                ["# top", "# first", "# second", "# end"]
                    .iter()
                    .all(|c| denied.contains(c)),
                "{denied}"
            );
            let origins = Config::parse(Path::new("c.toml"), &denied).unwrap().policy;
            assert_eq!(
                (origins.allowed.len(), origins.denied),
                (1, [origin.parse().unwrap()].into())
            );
        }
        assert_eq!(
            after("# mine", "http://a", Verdict::Allow),
            "# mine\nallowed_origins = [\"http://a\"]\n"
        );
    }

    #[test]
    fn a_byte_order_mark_stays_at_the_start() {
        for text in [
            "",
            "# mine\r\n",
            "hub_port = 1\n",
            "[[rules]]\naction = 'ask'\n",
        ] {
            assert_eq!(
                after(&format!("\u{feff}{text}"), "http://a", Verdict::Deny),
                format!("\u{feff}{}", after(text, "http://a", Verdict::Deny))
            );
        }
    }

    #[test]
    fn the_switch_for_dev_servers_keeps_its_comment() {
        assert_eq!(
            after("# mine\r\n", "", Verdict::Allow),
            "# mine\r\nallow_dev_servers = true\r\n"
        );
        assert_eq!(
            after("Allow_Dev_Servers = true # why\n", "", Verdict::Deny),
            "Allow_Dev_Servers = false # why\n"
        );
    }

    #[test]
    fn an_origin_is_in_one_list_at_most_and_only_once() {
        let text = "denied_origins = [\"http://a\", \"http://b\", \"HTTP://A\"]\n";
        let allowed = after(text, "http://a", Verdict::Allow);
        assert_eq!(
            allowed,
            "denied_origins = [\"http://b\"]\nallowed_origins = [\"http://a\"]\n"
        );
        assert_eq!(
            edited(
                Path::new("c.toml"),
                &allowed,
                &Edit::Origin("http://a".parse().unwrap(), Some(Verdict::Allow))
            )
            .unwrap(),
            None
        );
    }
}
