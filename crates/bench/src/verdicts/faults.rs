//! Random one-token faults, kept only if the project's own command catches them.

use anyhow::Result;

use super::project::Checkout;

const SWAPS: &[(&str, &str)] = &[
    (" == ", " != "),
    (" != ", " == "),
    (" === ", " !== "),
    (" !== ", " === "),
    (" < ", " >= "),
    (" > ", " <= "),
    (" <= ", " > "),
    (" >= ", " < "),
    (" && ", " || "),
    (" || ", " && "),
    (" and ", " or "),
    (" or ", " and "),
    (" + ", " - "),
    (" - ", " + "),
    ("if not ", "if "),
    ("if (!", "if ("),
    (" unless ", " if "),
    (" true", " false"),
    (" false", " true"),
    (" True", " False"),
    (" False", " True"),
    (" 0", " 1"),
    (" 1", " 2"),
];
/// Many sites are in documentation or in code that no test runs.
const TRIES_FOR_EACH: usize = 5;

/// Up to `wanted` patches.
pub fn caught_by_own_command(checkout: &Checkout, wanted: usize, seed: u64) -> Result<Vec<String>> {
    let globs: Vec<_> = checkout.project.sources.iter().map(|glob| format!(":(glob){glob}")).collect();
    let listing =
        checkout.git(&["ls-files"].into_iter().chain(globs.iter().map(String::as_str)).collect::<Vec<_>>())?;
    let mut sites = Vec::new();
    for path in listing.lines().filter(|path| !offshoot_syntax::is_test_path(path)) {
        let text = std::fs::read_to_string(checkout.path.join(path))?;
        let is_comment = |at: usize| {
            let line = text[..at].rsplit('\n').next().unwrap_or_default().trim_start();
            line.starts_with('*') || ["# ", "//", "/*"].iter().any(|mark| line.contains(mark))
        };
        for (old, new) in SWAPS {
            let found = text.match_indices(old).filter(|(at, _)| !is_comment(*at + 1));
            sites.extend(found.map(|(at, _)| (path, at..at + old.len(), new)));
        }
    }
    fastrand::Rng::with_seed(seed).shuffle(&mut sites);
    let mut patches = Vec::new();
    for (path, range, new) in sites.into_iter().take(wanted * TRIES_FOR_EACH) {
        let mut text = std::fs::read_to_string(checkout.path.join(path))?;
        text.replace_range(range, new);
        std::fs::write(checkout.path.join(path), text)?;
        if checkout.passes_own_command()? == Some(false) {
            patches.push(checkout.git(&["diff"])?);
        }
        checkout.git(&["checkout", "-q", "--", path])?;
        if patches.len() == wanted {
            break;
        }
    }
    // Whatever was built from the last fault is built again.
    checkout.passes_own_command()?;
    Ok(patches)
}
