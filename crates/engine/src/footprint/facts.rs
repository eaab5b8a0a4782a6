//! What can be told about each candidate without running anything.

use offshoot_sandbox::Change;
use offshoot_syntax::{FileEdit, bytes_key, code_key_of_judged};
use rayon::prelude::*;

use super::Footprint;
use crate::candidate::Candidate;
use crate::hash::hash;

#[derive(Clone)]
pub(crate) struct PatchFacts {
    pub footprint: Footprint,
    /// Equal for candidates that make the same change to the code, whatever their order.
    pub key: u64,
    pub changes_code: bool,
    /// A file of the fix that parsed before and no longer does.
    pub broken_file: Option<String>,
}

pub(crate) fn read_facts(candidates: &[Candidate]) -> Vec<PatchFacts> {
    let footprints: Vec<_> = candidates.par_iter().map(Footprint::of).collect();
    let fixes: Vec<Vec<&Change>> = footprints
        .iter()
        .zip(candidates)
        .map(|(footprint, candidate)| footprint.changes(candidate).collect())
        .collect();
    let edits: Vec<_> = fixes.iter().flatten().map(|&change| FileEdit::from(change)).collect();
    let mut judged = offshoot_syntax::judge_edits(&edits).into_iter();
    let read = |((footprint, fix), candidate): ((Footprint, Vec<&Change>), &Candidate)| {
        let judged: Vec<_> = fix.into_iter().zip(judged.by_ref()).collect();
        let code = if candidate.changes.is_empty() {
            footprint.digest()
        } else {
            code_key_of_judged(judged.iter().copied()).map(hash)
        };
        PatchFacts {
            key: code.unwrap_or_else(|| whole_digest(candidate)),
            changes_code: code.is_some(),
            broken_file: judged.iter().find(|(_, effect)| effect.breaks_syntax).map(|(change, _)| change.path.clone()),
            footprint,
        }
    };
    footprints.into_iter().zip(fixes).zip(candidates).map(read).collect()
}

/// Patches that change no code are alike only if they are the same to the byte.
fn whole_digest(candidate: &Candidate) -> u64 {
    if candidate.changes.is_empty() { hash(&candidate.patch) } else { hash(bytes_key(&candidate.changes)) }
}
