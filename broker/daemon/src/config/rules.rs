//! The config's `[[rules]]`: reading them, and setting the one for an app's changes.

use tabmux_core::adapters::{cellucid, rawgrid};
use tabmux_core::model::Source;
use tabmux_core::rules::{Action, Rule};
use tabmux_core::text::label;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike, value};

use super::{Fault, KEYS, fault, normal, written};

const MAX_RULES: usize = 1000;
const EXPECTED: &str = "expected tables that each begin with [[rules]], in double brackets";

/// An origin, or the name of one of the apps that have one.
pub fn app(given: &str) -> Result<Source, String> {
    let name = normal(given);
    if [rawgrid::KIND, cellucid::KIND].contains(&&*name) {
        return Ok(Source::Named(name));
    }
    let origin = given.parse().map(Source::Site);
    origin.map_err(|why| format!("expected rawgrid, cellucid or an origin, and {why}"))
}

/// Whether a text that can't be read may have been meant to hold a rule.
pub(super) fn may_be_in(text: &str) -> bool {
    text.to_lowercase().lines().any(|line| {
        let key = line.split(['#', '=']).next().unwrap_or_default();
        key.contains("rule") || key.contains("action")
    })
}

pub(super) fn read(item: &Item) -> Result<Vec<Rule>, Fault> {
    let rules: Result<Vec<_>, _> = match (item.as_array_of_tables(), item.as_array()) {
        (Some(tables), _) => tables
            .iter()
            .map(|table| one(table, table.span()))
            .collect(),
        (_, Some(list)) => list
            .iter()
            .map(|value| match value.as_inline_table() {
                Some(table) => one(table, value.span()),
                None => fault(EXPECTED),
            })
            .collect(),
        _ => fault(EXPECTED),
    };
    match rules? {
        rules if rules.len() > MAX_RULES => fault("there may be 1,000 at most"),
        rules => Ok(rules),
    }
}

fn one(table: &dyn TableLike, span: Option<std::ops::Range<usize>>) -> Result<Rule, Fault> {
    let (mut of_app, mut tool, mut action) = (None, None, None);
    for (key, item) in table.iter() {
        let place = table.key(key).and_then(|key| key.span());
        let at = |why: &str| (format!("{}: {why}", label(key, 80)), place.clone());
        let text = item.as_str().map(str::trim).filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| at("expected some text, in quotes"));
        let is_repeated = match &*normal(key) {
            "app" => of_app
                .replace(app(text?).map_err(|why| at(&why))?)
                .is_some(),
            "tool" => tool.replace(text?.to_owned()).is_some(),
            "action" => action.replace(text?.parse().map_err(at)?).is_some(),
            other if KEYS.split([',', ' ']).any(|key| key == other) => {
                return Err(at("it must stand above the first [[rules]]"));
            }
            _ => return Err(at("a rule's keys are app, tool and action")),
        };
        if is_repeated {
            return Err(at("it is set twice"));
        }
    }
    let action = action.ok_or((
        r#"a rule needs an action: "allow", "ask" or "deny""#.into(),
        span,
    ))?;
    Ok(Rule {
        app: of_app,
        tool,
        action,
    })
}

/// Sets or removes the rule for all of an app's changes. It goes before any that would hide it, and
/// otherwise last. `rules` are the document's.
pub(super) fn set(
    document: &mut DocumentMut,
    rules: &[Rule],
    app: &Source,
    action: Option<Action>,
) {
    let is_own = |rule: &Rule| rule.tool.is_none() && rule.app.as_ref() == Some(app);
    let key = written(document.as_table(), "rules");
    let earlier = document
        .remove(&key)
        .and_then(|item| item.into_array_of_tables().ok());
    let mut tables: Vec<_> = earlier
        .into_iter()
        .flatten()
        .zip(rules.iter().cloned())
        .collect();
    let own = tables.iter().position(|(_, rule)| is_own(rule));
    let mut table = own.map_or_else(Table::new, |at| tables[at].0.clone());
    tables.retain(|(_, rule)| !is_own(rule));
    if let Some(action) = action {
        let rule = Rule {
            app: Some(app.clone()),
            tool: None,
            action,
        };
        if own.is_none() {
            table["app"] = value(app.as_str());
        }
        let key = written(&table, "action");
        let comment = table
            .get(&key)
            .and_then(Item::as_value)
            .map(|old| old.decor().clone());
        let mut text = toml_edit::Value::from(action.as_str());
        *text.decor_mut() = comment.unwrap_or_default();
        table[&key] = text.into();
        // An origin's pages may be rawgrid's too, and the narrower rule is the one that is meant.
        let is_wider = |other: &Rule| matches!((app, &other.app, &other.tool), (Source::Site(_), Some(Source::Named(name)), None) if name == rawgrid::KIND);
        let names_its_tool = |(_, other): &(_, Rule)| {
            other.tool.is_some() && other.app.as_ref().is_none_or(|its| its == app)
        };
        let last_for_a_tool = tables.iter().rposition(names_its_tool);
        let hiding = tables.iter().enumerate().position(|(at, (_, other))| {
            other.covers(&rule) || is_wider(other) && Some(at) > last_for_a_tool
        });
        let at = own.into_iter().chain(hiding).min().unwrap_or(tables.len());
        tables.insert(at, (table, rule));
    }
    let mut all = ArrayOfTables::new();
    for (mut table, _) in tables {
        table.set_position(None);
        all.push(table);
    }
    document[&key] = all.into();
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::Config;
    use super::*;

    fn parse(text: &str) -> Result<Vec<Rule>, String> {
        let config = Config::parse(Path::new("c.toml"), text);
        config
            .map(|config| config.policy.rules)
            .map_err(|error| error.to_string())
    }

    fn after(text: &str, app: &str, action: Option<Action>) -> String {
        let mut document = text.parse().unwrap();
        set(
            &mut document,
            &parse(text).unwrap(),
            &super::app(app).unwrap(),
            action,
        );
        document.to_string()
    }

    #[test]
    fn rules_read_alike_however_they_are_typed() {
        let clean =
            parse("[[rules]]\napp = 'https://a.example'\ntool = 'x*'\naction = 'ask'").unwrap();
        for typed in [
            "[[Rules]]\r\n APP = ' HTTPS://A.example/inbox '\r\nTool=' x* '\r\nAction = 'Ask '\r\n",
            "rules = [{ app = 'https://a.example', tool = 'x*', action = 'ask' }]",
        ] {
            assert_eq!(parse(typed).unwrap(), clean);
        }
    }

    #[test]
    fn a_fault_in_a_rule_names_its_line_and_counts_as_a_rule() {
        for (text, start) in [
            ("[rules]\naction = 'ask'", "line 1: rules: expected tables"),
            (
                "[[rule]]\nacton = 'ask'",
                "line 1: rule: there is no such key",
            ),
            (
                "[[rules]]\naction = 'ask'\n[[rules]]\ntool = 'x'",
                "line 3: rules: a rule needs an action",
            ),
            (
                "[[rules]]\naction = 'block'",
                "line 2: rules: action: expected \"allow\"",
            ),
            (
                "[[rules]]\naction = 'ask'\ntools = 'x'",
                "line 3: rules: tools: a rule's keys",
            ),
            (
                "[[rules]]\naction = 'ask'\ntool = ''",
                "line 3: rules: tool: expected some text",
            ),
            (
                "[[rules]]\napp = 'mail.example'",
                "line 2: rules: app: expected rawgrid",
            ),
            (
                "[[rules]]\naction = 'ask'\nhub_port = 1",
                "line 3: rules: hub_port: it must stand above",
            ),
            (
                "app = 'rawgrid'\naction = 'deny'",
                "line 1: app: there is no such key",
            ),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.starts_with(&format!("c.toml, {start}")), "{error}");
            assert!(may_be_in(text));
        }
        assert!(!may_be_in(
            "# [[rules]]\nhub_prot = 'https://rules.example'"
        ));
    }

    #[test]
    fn a_rule_is_set_where_it_takes_effect_and_comments_stay() {
        let text = "hub_port = 1\n\n# narrow\n[[rules]]\ntool = 'x'\naction = 'deny'\n\n# wide\n[[rules]]\naction = 'ask' # why\n";
        let added = after(text, "rawgrid", Some(Action::Allow));
        let own = "\n[[rules]]\napp = \"rawgrid\"\naction = \"allow\"\n";
        assert_eq!(added, text.replace("\n# wide", &format!("{own}\n# wide")));
        let commented = added.replace("\"allow\"", "\"allow\" # mine");
        assert_eq!(
            after(&commented, "rawgrid", Some(Action::Deny)),
            commented.replace("allow", "deny")
        );
        assert_eq!(after(&added, "rawgrid", None), text);
        let inline = after(
            "rules = [{ tool = 'x', action = 'ask' }]",
            "cellucid",
            Some(Action::Ask),
        );
        assert_eq!(parse(&inline).unwrap().len(), 2);
        let guarded =
            "[[rules]]\napp = 'rawgrid'\naction = 'ask'\n[[rules]]\ntool = 'x'\naction = 'deny'\n";
        assert!(after(guarded, "https://a.example", Some(Action::Allow)).starts_with(guarded));
        assert_eq!(after("rules = []\n", "cellucid", None), "");
    }
}
