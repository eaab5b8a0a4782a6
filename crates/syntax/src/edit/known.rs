//! The effects of recent edits. The checks, the review and the choice each ask about every file of a patch, and
//! parsing them is most of what a large patch costs.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::{EditEffect, FileEdit};

/// About two megabytes.
const MOST_EDITS: usize = 16_384;

static KNOWN: Mutex<BTreeMap<[u8; 32], EditEffect>> = Mutex::new(BTreeMap::new());

pub(super) fn get_or_judge(edit: &FileEdit, judge: impl FnOnce() -> EditEffect) -> EditEffect {
    let sides = [edit.before, edit.after].map(|side| side.map(blake3::hash));
    let key = blake3::hash(format!("{:?}", (edit.path, sides)).as_bytes()).into();
    if let Some(effect) = KNOWN.lock().get(&key) {
        return *effect;
    }
    let effect = judge();
    let mut known = KNOWN.lock();
    if known.len() == MOST_EDITS {
        known.clear();
    }
    known.insert(key, effect);
    effect
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_same_edit_is_not_judged_again() {
        let broken = EditEffect { breaks_syntax: true, fingerprint: None };
        let edit = FileEdit { path: "known.py", before: Some(b""), after: Some(b"(") };
        get_or_judge(&edit, || broken);
        assert_eq!(get_or_judge(&edit, EditEffect::default), broken);
        for other in
            [FileEdit { path: "a", ..edit }, FileEdit { before: None, ..edit }, FileEdit { after: None, ..edit }]
        {
            assert_eq!(get_or_judge(&other, EditEffect::default), EditEffect::default());
        }
    }
}
