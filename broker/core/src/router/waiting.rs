//! For a call that no tab can take now: is a tab expected, and until when? If none is, why it is refused.

use std::collections::BTreeSet;

use super::names::is_page_tool;
use super::routing::{Aim, Miss, Route};
use super::sessions::Resumed;
use super::timers::{RELOAD, SETTLE};
use super::*;
use crate::tool::find;

/// How long a page takes from being let in to its registration.
const REGISTER: Duration = Duration::from_millis(500);
const NEVER: Duration = Duration::ZERO;
/// For as long as a call may wait.
const WHOLE_GRACE: Duration = Duration::MAX;

/// Signs of tabs that have not said who they are.
#[derive(Default)]
pub(super) struct Expected {
    /// Until when the tabs of an earlier broker are coming back.
    pub returning: Duration,
    /// How many pages' projects are being looked up.
    look_ups: usize,
    /// Until when a page that was looked up is registering.
    registering: Duration,
    /// Until when a page is scanning for a session to claim.
    scanning: Duration,
}

impl Expected {
    /// Until when some page is on its way in.
    fn any_page(&self) -> Duration {
        match self.look_ups {
            0 => self.registering,
            _ => WHOLE_GRACE,
        }
    }
}

impl<L, C: Debug> Router<L, C> {
    pub(super) fn expect(&mut self, sign: Sign) {
        let (now, expected) = (self.now.elapsed, &mut self.expected);
        match sign {
            Sign::Scan => expected.scanning = now + SCANS_WITHIN,
            Sign::LookUpBegan => expected.look_ups += 1,
            Sign::LetIn if expected.look_ups > 0 => expected.registering = now + REGISTER,
            Sign::LetIn => {}
            Sign::LookUpEnded => {
                expected.look_ups = expected.look_ups.saturating_sub(1);
                if expected.look_ups == 0 {
                    self.retry_waiting();
                }
            }
        }
    }

    pub(super) fn wait_or_refuse(&self, aim: &Aim<L>, miss: Miss) -> Route {
        let until = self.expected_until(aim, &miss);
        if until <= self.now.elapsed {
            return Route::Refuse(self.cause(aim, miss));
        }
        let tab = match miss {
            Miss::Tab(id) => Some(id),
            Miss::ToolIn(tab) => Some(&tab.offer.id),
            _ => None,
        };
        let for_claim = match miss {
            Miss::Claim => true,
            Miss::Tool => self.may_bring_claim(aim),
            _ => tab.is_some() && tab == aim.session.choices.claimed_tab(),
        };
        let tab = tab.cloned();
        Route::Wait {
            until,
            tab,
            for_claim,
        }
    }

    pub(super) fn is_expected(&self, aim: &Aim<L>, miss: &Miss) -> bool {
        self.now.elapsed < self.expected_until(aim, miss)
    }

    /// Until when a tab may come that would take the call, or would change which tab does.
    fn expected_until(&self, aim: &Aim<L>, miss: &Miss) -> Duration {
        let (session, expected) = (aim.session, &self.expected);
        let any_page = expected.any_page();
        let until = match *miss {
            Miss::Twin(app) => {
                let away = self.tabs_of(session.id, app).map(|tab| match tab.presence {
                    Presence::Away { since } => since + RELOAD,
                    Presence::Open { .. } | Presence::Closed { .. } => NEVER,
                });
                let any_page = session.resumed.as_ref().map_or(NEVER, |_| any_page);
                away.fold(any_page.max(expected.returning), Duration::max)
            }
            // This broker only stands in for another computer's, until their link is back.
            _ if session.resumed.as_ref().is_some_and(|it| it.awaits_link) => WHOLE_GRACE,
            Miss::Final(_) => NEVER,
            Miss::Claim => WHOLE_GRACE,
            // The broker connects it itself.
            Miss::Tab(id) if session.scope.private_tab.as_ref() == Some(id) => any_page,
            Miss::Tab(id) => {
                let app = match self.providers.get(id) {
                    Some(tab) => self.view(session, tab).map(|view| view.app),
                    None => aim.meaning.map(|meaning| meaning.app.clone()),
                };
                let left = self
                    .left_at(session, id)
                    .filter(|_| self.may_return(aim, id));
                any_page.max(self.return_by(
                    aim,
                    app.as_deref(),
                    left,
                    self.traces.has_unloaded(id),
                ))
            }
            Miss::App(app) => {
                let away = self.tabs_of(session.id, app).map(Provider::left_at);
                let resumed = session
                    .resumed
                    .as_ref()
                    .filter(|it| it.listed.contains(app));
                let others = [resumed.map(|it| it.at), aim.listed.map(|_| NEVER)];
                let left = away.chain(others).flatten().max();
                let left = left.filter(|_| self.would_let_in(session, app));
                let mut tabs = self.tabs_of(session.id, app).peekable();
                let have_unloaded = tabs.peek().is_some()
                    && tabs.all(|tab| self.traces.has_unloaded(&tab.offer.id));
                any_page.max(self.return_by(aim, Some(app), left, have_unloaded))
            }
            Miss::ToolIn(tab) => self.may_gain_tools_until(session, tab),
            Miss::Tool => match self.why_unknown(aim) {
                Cause::Absent(_) => NEVER,
                Cause::NoOwnTab(_) if can_open_for(aim) => any_page.max(expected.returning),
                Cause::NoOwnTab(_) => {
                    let start = RELOAD.min(self.settings.grace / 2);
                    any_page.max(expected.returning).max(start)
                }
                _ if self.may_bring_claim(aim) || self.awaits_unknown_app(session) => WHOLE_GRACE,
                _ => {
                    let tabs = self.listed_tabs(session.id).into_iter();
                    tabs.map(|tab| self.may_gain_tools_until(session, tab))
                        .fold(any_page.max(expected.returning), Duration::max)
                }
            },
        };
        until.min(aim.deadline)
    }

    /// The apps of its own project that a session listed under the last broker, while none is back and they are expected.
    pub(super) fn returning_own_apps<'a>(&self, session: &'a Session<L>) -> BTreeSet<&'a Rc<App>> {
        let is_expected =
            |it: &&Resumed| self.now.elapsed < (it.at + RELOAD).max(self.expected.any_page());
        let resumed = session.resumed.iter().filter(is_expected);
        let listed = resumed.flat_map(|it| &it.listed);
        listed
            .filter(|app| app.is_own() && !session.list.has_own_app())
            .collect()
    }

    /// When a tab that is not open left, unless it has been given up. One that claims the session never is.
    pub(super) fn left_at(&self, session: &Session<L>, id: &ProviderId) -> Option<Duration> {
        let is_claim = session.choices.claimed_tab() == Some(id);
        match (self.providers.get(id), &session.resumed) {
            (Some(tab), _) => tab.left_at(),
            (None, Some(resumed)) => Some(resumed.at),
            (None, None) => is_claim.then_some(NEVER),
        }
    }

    /// Until when a tab that `left` is waited for. Once it has had time to reload, a refusal is more
    /// use than a longer wait if it can name another tab of the app, the project's address, or
    /// that its page unloaded.
    fn return_by(
        &self,
        aim: &Aim<L>,
        app: Option<&App>,
        left: Option<Duration>,
        has_unloaded: bool,
    ) -> Duration {
        let has_alternative =
            |app: &App| app.is_own() || self.tabs_of(aim.session.id, app).any(Provider::is_open);
        match left {
            None => NEVER,
            Some(left) if has_unloaded => left + RELOAD,
            Some(left) if !aim.in_doubt && app.is_some_and(has_alternative) => left + RELOAD,
            Some(_) => WHOLE_GRACE,
        }
    }

    /// False for a viewer, and for a tab whose origin is no longer let in.
    fn may_return(&self, aim: &Aim<L>, id: &ProviderId) -> bool {
        let is_known =
            self.providers.contains_key(id) || aim.session.choices.claimed_tab() == Some(id);
        let is_let_in = |meaning: &names::Meaning| self.would_let_in(aim.session, &meaning.app);
        is_known
            || aim.listed.is_none_or(|listed| listed.traits.awaited)
                && (aim.is_named || aim.meaning.is_none_or(is_let_in))
    }

    fn would_let_in(&self, session: &Session<L>, app: &App) -> bool {
        app.is_own() || self.policy.admits(&session.scope, app, None)
    }

    /// Pages register their tools bit by bit, after a load and after a change that opens another view.
    fn may_gain_tools_until(&self, session: &Session<L>, tab: &Provider) -> Duration {
        let loaded = match tab.presence {
            Presence::Open { loaded_by } => loaded_by,
            Presence::Away { since } | Presence::Closed { since } => since + RELOAD,
        };
        match tab.offer.traits.awaited {
            true => loaded.max(session.last_change.map_or(NEVER, |at| at + SETTLE)),
            false => NEVER,
        }
    }

    /// Whether the session listed an app under the last broker of whose tools this one knows nothing.
    fn awaits_unknown_app(&self, session: &Session<L>) -> bool {
        let mut listed = session.resumed.iter().flat_map(|resumed| &resumed.listed);
        listed.any(|app| {
            !self.known.contains_key(app) && !session.names.knows(app) && !session.list.has_app(app)
        })
    }

    /// Whether a call to an unknown tool may be what makes a scanning page claim the session.
    fn may_bring_claim(&self, aim: &Aim<L>) -> bool {
        self.could_be_claimed(aim.session)
            && !is_page_tool(aim.name)
            && self.why_unknown(aim) == Cause::UnknownTool
            && (self.suggests_scanner(aim)
                || self.listed_tabs(aim.session.id).is_empty()
                    && self.hindrances(aim.session, Some(aim.name)).is_empty())
    }

    fn suggests_scanner(&self, aim: &Aim<L>) -> bool {
        self.now.elapsed < self.expected.scanning
            || self.last_owners(aim).any(|(app, _)| self.scans(app))
    }

    /// The apps within the session's reach whose last known tools have the name.
    fn last_owners(&self, aim: &Aim<L>) -> impl Iterator<Item = (&Rc<App>, &Known)> {
        self.known.iter().filter(|(app, known)| {
            let (scope, origin) = (&aim.session.scope, known.origin.as_ref());
            self.policy.admits(scope, app, origin) && find(&known.tools, aim.name).is_some()
        })
    }

    fn cause(&self, aim: &Aim<L>, miss: Miss) -> Cause {
        let is_own = !aim.is_named && aim.meaning.is_some_and(|meaning| meaning.app.is_own());
        let is_open_own = |tab: &Provider| {
            tab.is_open() && (self.view(aim.session, tab)).is_some_and(|view| view.app.is_own())
        };
        let cause = match miss {
            Miss::Tool => self.why_unknown(aim),
            Miss::ToolIn(_) => Cause::ClientLacksTool,
            Miss::Twin(_) => Cause::Ambiguous,
            Miss::Final(cause) => cause,
            Miss::Tab(id) if aim.session.scope.private_tab.as_ref() == Some(id) => Cause::NotOpened,
            _ if aim.deadline <= self.now.elapsed && !is_own => Cause::StayedAway,
            Miss::Tab(_) | Miss::App(_) | Miss::Claim => Cause::ClientGone,
        };
        match cause {
            Cause::ClientGone if is_own && !self.providers.values().any(is_open_own) => {
                Cause::NoOwnTab(None)
            }
            cause => cause,
        }
    }

    /// An agent may be going by an old list, or by what it knows of the project.
    fn why_unknown(&self, aim: &Aim<L>) -> Cause {
        let (session, owners) = (aim.session, Vec::from_iter(self.last_owners(aim)));
        if let Some((app, _)) = owners.last()
            && owners.iter().all(|(_, known)| !known.traits.awaited)
        {
            return Cause::Absent(Rc::clone(app));
        }
        let is_of_repository = |known: &Known| {
            let projects = session.scope.project().zip(known.project.as_ref());
            projects.is_some_and(|(own, its)| own.owns(its) || own.is_sibling(its))
                && find(&known.tools, aim.name).is_some()
        };
        let expects_no_other = self.policy.expects_own_tab(&session.scope)
            && self.listed_tabs(session.id).is_empty()
            && !self.suggests_scanner(aim);
        let is_own_tool = expects_no_other || self.known.values().any(is_of_repository);
        let has_it_unlisted = |(tab, view): (&Provider, View)| {
            !view.is_listed
                && tab.is_connected()
                && find(tab.tools_for(session.id), aim.name).is_some()
        };
        match is_own_tool && !session.list.has_own_app() || can_open_for(aim) {
            true => Cause::NoOwnTab(None),
            false if !self.suggests_scanner(aim) && self.views(session.id).any(has_it_unlisted) => {
                Cause::OnlyByName
            }
            false => Cause::UnknownTool,
        }
    }
}

/// Whether the session could get a tab for the call by itself, and so has no need to wait for the person's.
fn can_open_for<L>(aim: &Aim<L>) -> bool {
    is_page_tool(aim.name) && aim.session.scope.private_tab.is_some()
}
