//! How a page describes itself, in any of the protocols.

use serde::Deserialize;

use crate::json::Loose;
use crate::model::Origin;
use crate::offer::Offer;

use crate::text::label;
use crate::tool::Vetted;

/// What a page says of itself, made fit to show.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Said")]
pub struct About {
    pub name: Option<String>,
    pub title: Option<String>,
    pub url: Option<String>,
}

#[derive(Deserialize)]
struct Said {
    name: Loose<String>,
    title: Loose<String>,
    url: Loose<String>,
}

impl From<Said> for About {
    fn from(said: Said) -> Self {
        let tidy = |text: Loose<String>, most| {
            text.0
                .map(|text| label(&text, most))
                .filter(|text| !text.is_empty())
        };
        // A query or a fragment often holds a token, and agents pass on what they are shown.
        let url =
            tidy(said.url, 300).and_then(|url| Some(url.split(['?', '#']).next()?.to_owned()));
        Self {
            name: tidy(said.name, 60),
            title: tidy(said.title, 120),
            url,
        }
    }
}

impl About {
    /// Completes a tab's offer with its page and its vetted tools.
    pub fn offer(self, offer: Offer, origin: Origin, tools: Vetted) -> Offer {
        let (tools, problems) = tools.shared();
        Offer {
            tools,
            problems,
            origin: Some(origin),
            title: self.title,
            url: self.url,
            ..offer
        }
    }
}
