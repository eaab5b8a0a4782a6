//! Taking in patches that were made elsewhere.

use std::collections::BTreeMap;

use offshoot_history::{Event, GivenPatch, text};
use offshoot_patch::Change;
use rayon::prelude::*;

use crate::error::Result;
use crate::services::Services;

/// A patch as it was found.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    /// What it is called in the summary.
    pub label: String,
    /// A unified diff, in any encoding that has a byte-order mark.
    pub bytes: Vec<u8>,
    /// Tests that its source reports it to break.
    pub regressions: Vec<String>,
}

impl super::Run {
    /// Makes these the candidates of a new run. One that does not apply is kept, with the reason.
    pub fn submit(&self, submissions: &[Submission]) -> Result<()> {
        let services = &self.services;
        let read: Vec<_> =
            submissions.par_iter().map(|submission| read(services, submission)).collect::<Result<_>>()?;
        let originals: BTreeMap<_, _> = read.iter().flat_map(|(_, changes)| changes).map(|it| (&it.path, it)).collect();
        services.journal.keep_originals(originals.into_values())?;
        services.journal.record(Event::Given(read.into_iter().map(|(given, _)| given).collect()))
    }
}

fn read(services: &Services, submission: &Submission) -> Result<(GivenPatch, Vec<Change>)> {
    let Submission { label, bytes, regressions } = submission;
    let mut given = GivenPatch { label: label.clone(), regressions: regressions.clone(), ..GivenPatch::default() };
    let text = text::decode(bytes);
    if text.trim().is_empty() {
        return Ok((given, Vec::new()));
    }
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    let changes = match services.workspace.changes_of(if is_utf16 { text.as_bytes() } else { bytes }) {
        Ok(changes) if changes.is_empty() => Err("changes nothing".to_owned()),
        Ok(changes) => Ok(changes),
        Err(error) => Err(error.to_string()),
    };
    given.patch = match &changes {
        Ok(changes) => offshoot_patch::for_git(bytes, changes),
        Err(_) => text.into_owned(),
    };
    given.fault = changes.as_ref().err().cloned();
    Ok((given, changes.unwrap_or_default()))
}
