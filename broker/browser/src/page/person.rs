//! A page as the person sees and uses it: its pictures, and the dialogs and windows that are left open for them.

use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::{AGENT, Page};
use crate::cdp::{ROOT, text};

#[derive(Clone, PartialEq, Serialize)]
pub struct Dialog {
    pub kind: String,
    message: String,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Picture {
    /// In base64.
    jpeg: String,
    /// Of the window, in CSS pixels.
    width: Value,
    height: Value,
}

impl Page {
    /// Gives it to the person.
    pub fn lend(&self) {
        self.state_mut().is_lent = true;
        // A step that was stopped may have left a drag half done.
        self.tell("Input.setInterceptDrags", json!({ "enabled": false }));
        self.evaluate(&format!("{AGENT}?.beginTakeover()"));
    }

    /// Shows the person a window that was opened while they had it.
    pub async fn lend_window(self: Rc<Self>, target: String) -> Result<()> {
        let window = Self::attach(self.cdp.clone(), self.context.clone(), &target).await?;
        window.lend();
        // It began to load before it was attached.
        let about = json!({ "targetId": target });
        let about = self.cdp.send(ROOT, "Target.getTargetInfo", about).await?;
        if window.state().url.is_empty() {
            window.state_mut().url = text(&about["targetInfo"]["url"]).to_owned();
        }
        let is_lent = self.state().is_lent;
        match is_lent {
            true => self.state_mut().windows.push(window),
            false => window.close(),
        }
        Ok(())
    }

    /// Its latest window that is still open, or else itself.
    pub fn front(self: Rc<Self>) -> Rc<Self> {
        let is_open = |window: &&Rc<Self>| !window.state().has_ended;
        let window = self.state().windows.iter().rfind(is_open).cloned();
        window.unwrap_or(self)
    }

    pub(super) fn observe_for_person(&self, event: &str, params: &Value) {
        let mut state = self.state_mut();
        match event {
            "Page.screencastFrame" => {
                let frame = json!({ "sessionId": params["sessionId"] });
                self.tell("Page.screencastFrameAck", frame);
                state.picture = Some(Picture {
                    jpeg: text(&params["data"]).to_owned(),
                    width: params["metadata"]["deviceWidth"].clone(),
                    height: params["metadata"]["deviceHeight"].clone(),
                });
            }
            "Page.frameNavigated" if state.is_lent && params["frame"]["id"] == *self.target => {
                self.evaluate(&format!("{AGENT}?.beginTakeover()"));
            }
            "Page.javascriptDialogOpening" if state.is_lent => {
                let [kind, message] = ["type", "message"].map(|key| text(&params[key]).to_owned());
                state.dialog = Some(Dialog { kind, message });
            }
            "Page.javascriptDialogClosed" => state.dialog = None,
            _ => {}
        }
    }

    pub fn close_windows(&self) {
        let windows = std::mem::take(&mut self.state_mut().windows);
        windows.iter().for_each(|window| window.close());
    }
}
