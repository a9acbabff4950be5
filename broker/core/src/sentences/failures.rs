//! Why a call failed, and what to do next.

use super::{CHECK_FIRST, NAME_THE_TAB, addresses};
use crate::json;
use crate::model::Origin;
use crate::offer::EXTENSION_KIND;
use crate::policy::NoPrivateTab;
use crate::router::{Cause, Failure, Hindered, Hindrance, Settings, needs_private_tab};
use crate::rules::Ban;
use crate::text::label;

const IF_OPEN: &str = "\nIf they have it open already, it is not connected: they can press Connect my dev servers in the tabmux extension.";
const LEAVE_IT: &str =
    "Do not try it again or in another way. Tell the person what you wanted to do.";

/// Why a call failed. `clients` is the JSON of what the session can reach now, and `names` its tools.
/// `opener` is what it calls to open a tab of its own, if it may.
pub fn failure<'a>(
    failure: &Failure,
    tool: &str,
    settings: &Settings,
    clients: &str,
    names: impl Iterator<Item = &'a str>,
    hindrances: &[Hindrance],
    opener: Option<&str>,
) -> String {
    let (grace, timeout) = (
        settings.grace.as_secs_f64(),
        settings.call_timeout.as_secs_f64(),
    );
    let used_last = match clients.contains(r#""usedLast":true"#) {
        true => " `usedLast` marks the tab that the person used last.",
        false => "",
    };
    let choose = format!(
        "If one of these is the tab that is meant, pass its id as `client` to call_client_tool. Ask the person if you \
         can't tell, and before you use another app or document.{used_last} Open now: {clients}"
    );
    let open_it = opener.map(|opener| {
        format!(
            "To check your change, call {opener}, which opens your own tab and needs no person."
        )
    });
    let if_open = if hindrances.is_empty() { IF_OPEN } else { "" };
    let (what, next) = match &failure.cause {
        Cause::Said(sentence) => return sentence.clone(),
        Cause::Forbidden(ban) if !failure.in_doubt => return forbidden(ban),
        Cause::Forbidden(_) | Cause::Asked => ("a setting of the person's stopped the call, which may have been running".into(), LEAVE_IT),
        Cause::Interrupted => ("the person cancelled the call".into(), LEAVE_IT),
        Cause::UnknownTool => (
            format!("no connected tab has a tool named {}", json::text(&label(tool, 128))),
            &*format!(
                "Call list_client_tools to see what is offered, or client_status to see how to get a tab.{}",
                nearest(tool, names)
            ),
        ),
        Cause::OnlyByName => (
            "this tool is only in tabs that are not known to be of this session's project, so none was picked".into(),
            &*format!("{NAME_THE_TAB} They are: {clients}"),
        ),
        Cause::ClientGone if clients == "[]" => (
            "the tab that this call is for is not open, and no other is".into(),
            "Call client_status to see how to get one.",
        ),
        Cause::ClientGone => {
            ("the tab that this call is for is not open to this session, and no other was picked".into(), &*choose)
        }
        Cause::Ambiguous => ("several tabs have this tool, and none was picked".into(), &*choose),
        Cause::Forgotten => (
            "tabmux no longer knows which tab of this app the session worked in, as it was upgraded or the session has used over 128 apps".into(),
            &*choose,
        ),
        Cause::NoOwnTab(servers) => (
            "no tab of this session's own project is open, and any other would show other code".into(),
            &*get_a_tab(servers.as_deref(), open_it.as_deref(), if_open),
        ),
        Cause::NotOpened => ("this session's own tab is not open".into(), &*not_opened(tool, opener)),
        Cause::NoPrivateTab(why) => (
            "this session can have no tab of its own".into(),
            match why {
                NoPrivateTab::OtherMachine => "It is on another machine, and the person's computer does not lend it its browser.",
                NoPrivateTab::Only => "Its --only flag leaves that out.",
                NoPrivateTab::NoProject => "That needs a project.",
            },
        ),
        Cause::Rebound => {
            ("while the call waited, this session moved to another project or was claimed by a tab of another app".into(), &*choose)
        }
        Cause::ClientLacksTool => (
            "the tab that this call is for does not have this tool now".into(),
            "Call list_client_tools with its id as `client` to see what it has.",
        ),
        Cause::Absent(_) | Cause::StayedAway => (
            format!("the tab that has this tool is not connected, and did not come within {grace} s"),
            "Ask the person to open or reload that tab, then try again.",
        ),
        Cause::Stalled => (
            "the calls that the tab has not read yet are at their limit of 32 MiB, so this one was not sent".into(),
            "Try again in a moment. If that fails too, ask the person to bring the tab to the front.",
        ),
        Cause::CutOff => ("the connection to the tab was lost, or the tab stopped serving this session, during the call".into(), "Try again."),
        Cause::Unloaded => ("the page reloaded or navigated away during the call, or its tab was closed".into(), "Try again."),
        Cause::Overflowed => {
            ("the tab sent a message over the limit of 64 MiB, and was disconnected".into(), "Ask for less at a time.")
        }
        Cause::Asleep => (
            "the tab is asleep or busy, and did not answer in time; the call changed nothing, and will change nothing later".into(),
            "Ask the person to bring the tab to the front, then try again.",
        ),
        Cause::TimedOut => (
            format!("the call timed out after {timeout} s without a result or progress"),
            "Ask the person to look at the tab, then try again.",
        ),
        Cause::TooManyCalls => {
            ("this session is at its limit of 1,024 calls under way".into(), "Wait for some to end.")
        }
        Cause::TooManyBytes => {
            ("the calls under way are at their limit of 64 MiB of arguments, which an attached machine's sessions share".into(), "Wait for some calls to end.")
        }
        Cause::Cancelled | Cause::Stopped => ("tabmux was stopped during the call".into(), "Try again."),
    };
    if failure.in_doubt {
        return format!("Outcome unknown: {what}. {CHECK_FIRST}");
    }
    let what = format!("{}{}.", what[..1].to_uppercase(), &what[1..]);
    let Some(first) = hindrances.first() else {
        return format!("{what} {next}");
    };
    // The person has the tab before them, and must not be asked to open it.
    let is_open = matches!(first.why, Hindered::AwaitsApproval | Hindered::GivenAway);
    let next = match is_open && next != choose {
        true => open_it
            .as_deref()
            .filter(|_| matches!(failure.cause, Cause::NoOwnTab(_))),
        false => Some(next),
    };
    match next {
        Some(next) => format!("{what} {}\n{next}", hindrance(first)),
        None => format!("{what} {}", hindrance(first)),
    }
}

/// What a session does when a call needs its own tab. It lacks an `opener` only if it is read-only.
fn not_opened(tool: &str, opener: Option<&str>) -> String {
    match opener {
        None => "It can't open one, as the person has set this session to read only. Call client_status to see which of their tabs you can read.".to_owned(),
        Some(opener) if needs_private_tab(tool) => format!("Call {opener}."),
        Some(opener) => format!("Call {opener}. For a tab of the person's, pass its id as `client` to call_client_tool."),
    }
}

/// What a session does for a tab of its project. `servers` are that project's, if they were looked for.
fn get_a_tab(servers: Option<&[Origin]>, open_it: Option<&str>, if_open: &str) -> String {
    let ask = match open_it {
        Some(open_it) => format!("{open_it} If you need the person's tab, ask them to open"),
        None => "Ask the person to open".to_owned(),
    };
    match servers {
        None => format!("Start its dev server if it is not running. {ask} it in the browser."),
        Some([]) => format!(
            "No server is running in this project. Start its dev server. {ask} it in the browser."
        ),
        Some(servers) => {
            let addresses = addresses(servers).join(" or ");
            format!(
                "{ask} its server in the browser, then try again. It is at {addresses}{if_open}"
            )
        }
    }
}

/// Why a tab does not serve the session, and what mends that.
pub fn hindrance(Hindrance { why, at }: &Hindrance) -> String {
    let why = match *why {
        Hindered::AwaitsApproval => {
            "This project's tab is open and waiting for approval, which only the person may give: tell them to run `tabmux allow \
             --dev-servers`. Never run that yourself."
        }
        Hindered::GivenAway => {
            "A tab is open, and the person has given it to another session. Ask them to give it to this one, or to open another."
        }
        Hindered::Unloaded {
            kind: EXTENSION_KIND,
        } => {
            "The person's tab was closed, or has gone to a page that offers no tools or to a site that is not connected in the tabmux extension."
        }
        Hindered::Unloaded { .. } => {
            "The person's tab was closed, or has gone to a page without tabmux's script or without tools, such as the server's error page."
        }
        Hindered::Withdrawn {
            kind: EXTENSION_KIND,
        } => {
            "The person has disconnected their tab's site in the tabmux extension, or set the tab to serve no session."
        }
        Hindered::Withdrawn { .. } => {
            "The page in the person's tab has stopped offering tools to this session."
        }
    };
    format!("{why} It was last at {}", json::text(at))
}

/// None of these says how the setting is lifted, as that is the person's affair.
fn forbidden(ban: &Ban) -> String {
    let why = match ban {
        Ban::Rule => "the person's settings do not allow this tool",
        Ban::Paused => "the person has paused all changes; reading still works",
        Ban::ReadOnlySession => "the person has set this session to read only",
        Ban::Declined => "the person's settings require their approval, and it was not given",
        Ban::CannotAsk => {
            "the person's settings require their approval, which this agent has no way to ask for"
        }
        Ban::RemoteAnswer => {
            "the person's settings require their approval, which is not taken from a session on another machine"
        }
        Ban::BrokenConfig(None) => {
            "the person's settings have an error, and allow no change until they have mended it"
        }
        Ban::BrokenConfig(Some(error)) => {
            let refusal = forbidden(&Ban::BrokenConfig(None));
            return format!("{refusal} The error: {}", json::text(error));
        }
        Ban::NotARead => {
            return "Nothing was run: this tool may change something, so read_client_tool does not run it. Use call_client_tool.".into();
        }
        Ban::StaleConsent => {
            return "Nothing was run: the person's approval was used already, was for another call, or has lapsed. If the call is \
                    still needed, make it anew, and they will be asked again."
                .into();
        }
    };
    format!("Nothing was run: {why}. {LEAVE_IT}")
}

/// A sentence with the names that are most like a misspelt one, if any is.
fn nearest<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let likeness = names.map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    let mut near: Vec<_> = likeness.filter(|(likeness, _)| *likeness > 0.7).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let near: Vec<_> = near.into_iter().take(3).map(|(_, name)| name).collect();
    if near.is_empty() {
        String::new()
    } else {
        format!(" The nearest names: {}", json::text(&near))
    }
}
