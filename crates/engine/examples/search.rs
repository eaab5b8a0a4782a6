//! Runs a search through the library alone, and prints the chosen patch.
//!
//!     cargo run -p offshoot-engine --example search -- REPOSITORY PROVIDER/MODEL "ISSUE" [BASE_URL]

#![allow(clippy::print_stdout, clippy::print_stderr)]

use offshoot_engine::Run;
use offshoot_engine::outcome::Outcome;
use offshoot_history::store::Store;
use offshoot_history::{Event, Settings};
use offshoot_model::ModelSpec;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Sandboxes start this same program as their helper, so this comes first.
    offshoot_sandbox::run_helper_if_invoked();

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [repository, model, issue, base_url @ ..] = &arguments[..] else {
        return Err("give a repository, a model and an issue".into());
    };
    let settings = Settings {
        repository: std::fs::canonicalize(repository)?,
        issue: issue.clone(),
        coders: vec![ModelSpec { base_url: base_url.first().cloned(), ..ModelSpec::named(model) }],
        strategy: "sample".into(),
        selector: "evidence".into(),
        attempts: 2,
        ..Settings::default()
    };
    let home = tempfile::tempdir()?;
    let run = Run::create(
        &Store::new(home.path()),
        settings,
        Box::new(|_, event, _| {
            if let Event::Ended { attempt, ending, .. } = event {
                eprintln!("attempt {}: {ending}", attempt + 1);
            }
        }),
    )?;
    run.solve()?;
    let outcome = Outcome::of(&run.stored.id, &run.tree());
    eprintln!("{}", outcome.reason);
    print!("{}", outcome.good_patch().unwrap_or_default());
    Ok(())
}
