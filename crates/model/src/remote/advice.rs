//! The error for a call that cannot go on: what failed, where, and what to do.

use std::sync::atomic::Ordering::Relaxed;

use reqwest::Url;

use super::Remote;
use super::failure::{Cause, Failure};
use crate::{ErrorKind, ModelError};

impl Remote {
    pub(super) fn give_up(&self, failure: &Failure, tries: usize, url_index: usize) -> ModelError {
        let kind = match failure.cause {
            Cause::ContextFull => ErrorKind::ContextFull,
            Cause::NoTools => ErrorKind::NoToolSupport,
            Cause::Rejected | Cause::Unparsable => ErrorKind::Rejected,
            Cause::Refused => ErrorKind::Refused,
            _ => ErrorKind::Provider,
        };
        self.has_refused_tools.fetch_or(kind == ErrorKind::NoToolSupport, Relaxed);
        let first_tried = if failure.cause == Cause::NotFound { 0 } else { url_index };
        let urls = self.urls[first_tried..=url_index].iter().map(Url::as_str).collect::<Vec<_>>().join(" and ");
        let tries = if tries > 1 { format!(" after {tries} tries") } else { String::new() };
        let verb = if kind == ErrorKind::Refused { "refused" } else { "failed" };
        let (name, said, advice) = (&self.spec.name, failure.message.trim_end_matches('.'), self.advice(failure));
        ModelError::new(kind, self.mask(format!("{name} {verb}{tries} at {urls}: {said}. {advice}")))
            .for_every_call(matches!(failure.cause, Cause::BadKey | Cause::QuotaSpent))
    }

    fn advice(&self, failure: &Failure) -> String {
        let retirement = self.listed.as_ref().filter(|listed| listed.is_retired()).and_then(|listed| listed.retires);
        if let (Cause::NotFound | Cause::Rejected, Some(day)) = (failure.cause, retirement) {
            return format!("It is listed as retired since {day}; `offshoot models` lists those in service");
        }
        match (failure.cause, failure.retry_after) {
            (Cause::BadKey | Cause::Rejected, _)
                if failure.mentions(&["workspace-id", "workspace_id", "workspace id"]) =>
            {
                "Set ANTHROPIC_WORKSPACE_ID to the workspace that the key is to use".into()
            }
            (Cause::BadKey | Cause::Rejected | Cause::Refused, _) if failure.mentions(&["header"]) => format!(
                "Check {}. A gateway's own headers go in {}_CUSTOM_HEADERS, as `Name: value`",
                self.credentials.source,
                self.provider.name.to_uppercase()
            ),
            (Cause::Unreachable, _) if failure.message.contains("certificate") => {
                "If a company's own authority signed it, set SSL_CERT_FILE to a PEM file that holds that authority"
                    .into()
            }
            (Cause::Refused, _) => "Reword the issue, or use another model".into(),
            (Cause::Unparsable, _) => "The model keeps writing what its server cannot parse; try --coder direct".into(),
            (Cause::ContextFull, _) => "Shorten the input, or use a model with a larger context".into(),
            (Cause::NoTools, _) => "Use --coder direct, or a model that takes tools".into(),
            (Cause::BadKey, _) => format!("Check {}", self.credentials.source),
            (Cause::QuotaSpent, _) => "Add credit or raise the account's limit, then resume".into(),
            (Cause::NotFound, _) if self.provider.name == "chat" => "Check the model's name and --base-url".into(),
            (Cause::NotFound, _) => {
                "Check the model's name and --base-url; a server with only Chat Completions needs -m chat/NAME".into()
            }
            (Cause::Unreachable, _) => "Check the address, and that the server is running".into(),
            (Cause::Rejected, _) => "Check the model's name and settings".into(),
            (Cause::Busy | Cause::Server | Cause::Broken, None) => "Resume when the server has recovered".into(),
            (Cause::Busy | Cause::Server | Cause::Broken, Some(wait)) => {
                format!("Resume after the {} s that the server asks for", wait.as_secs())
            }
        }
    }
}
