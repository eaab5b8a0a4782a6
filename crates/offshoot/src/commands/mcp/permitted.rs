//! Takes the user's settings and what a caller asks for, and gives settings that allow no more than the user's.

use std::iter::Sum;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use offshoot_engine::select::{self, ModelUse};
use offshoot_history::{Settings, Tree};
use offshoot_sandbox::Backend;

use crate::args::{self, RunArgs};
use crate::exit;

/// Less than this buys no call.
const LEAST_USD: f64 = 1e-4;

/// What the user had settled when the server started. No file is read again.
pub struct Permitted {
    pub repository: PathBuf,
    without_models: Settings,
    /// Choosing among patches needs no key, so the lack of one is an error only for the calls that do.
    with_models: Result<Settings, String>,
    seed: Option<u64>,
    selector: &'static str,
}

/// A part of the budget: dollars, and the tokens of models with no price.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    usd: f64,
    tokens: u64,
}

impl Permitted {
    pub fn new(flags: &RunArgs, directory: &Path) -> Result<Permitted> {
        let repository = args::repository(directory)?;
        let finish = |mut settings: Settings| {
            args::enter_package(&mut settings, directory);
            settings.sandbox.distrusts_checkout = true;
            settings
        };
        let mut without_models = args::starting_settings(&repository);
        flags.apply_but_for_models(&mut without_models)?;
        Ok(Permitted {
            without_models: finish(without_models),
            with_models: flags.settings(&repository).map(finish).map_err(|error| exit::message(&error)),
            seed: flags.checks.seed,
            selector: flags.checks.selector().unwrap_or("auto"),
            repository,
        })
    }

    pub fn solving(&self, attempts: Option<usize>, accept: Option<String>) -> Result<Settings> {
        ensure!(attempts != Some(0), "`attempts` must be at least 1");
        let settings = self.settings(true, accept)?;
        Ok(Settings { attempts: settings.attempts.min(attempts.unwrap_or(usize::MAX)), ..settings })
    }

    pub fn choosing(&self, with_models: bool, accept: Option<String>) -> Result<Settings> {
        let can_run = with_models || select::named(self.selector)?.model_use() != ModelUse::Required;
        Ok(Settings {
            only_chooses: true,
            agents: Vec::new(),
            strategy: Settings::default().strategy,
            selector: if can_run { self.selector } else { "auto" }.into(),
            ..self.settings(with_models, accept)?
        })
    }

    /// `accept` is not added to the user's commands, whose toolchains the sandbox shows.
    fn settings(&self, with_models: bool, accept: Option<String>) -> Result<Settings> {
        let with = || self.with_models.as_ref().map_err(|message| anyhow!("{message}"));
        let users = if with_models { with()? } else { &self.without_models }.clone();
        ensure!(
            accept.is_none() || users.sandbox.chosen_backend() != Backend::None,
            "`accept` is refused, because this server has no sandbox to run it in. Leave it out"
        );
        let seed = self.seed.unwrap_or_else(|| args::starting_settings(&self.repository).seed);
        Ok(Settings { accept: accept.or(users.accept.clone()), seed, ..users })
    }

    /// The dollars that new runs may still have, if there is a limit.
    pub fn left(&self, taken: Amount) -> Option<f64> {
        Some((self.with_models.as_ref().ok()?.budget_usd? - taken.usd).max(0.0))
    }
}

/// Lowers the user's budget in `settings` by what other runs have `taken`, and then to what was `asked` for.
pub fn grant(settings: &mut Settings, taken: Amount, asked: Option<f64>) -> Result<Amount> {
    ensure!(asked.is_none_or(|usd| usd > 0.0), "`budget` must be an amount of dollars above zero");
    if !settings.has_model() {
        return Ok(Amount::default());
    }
    let usd = settings.budget_usd.map(|all| all - taken.usd);
    let tokens = settings.budget_tokens.map(|all| all.saturating_sub(taken.tokens));
    ensure!(
        usd.is_none_or(|usd| usd >= LEAST_USD) && tokens != Some(0),
        "the user's budget for this server is spent, or is held by runs in progress. Wait for those with `status`. \
         Only the user can allow more, by starting the server again"
    );
    settings.budget_usd = usd.into_iter().chain(asked).reduce(f64::min);
    let share = settings.budget_usd.zip(usd).map_or(1.0, |(granted, left)| granted / left);
    settings.budget_tokens = tokens.map(|tokens| (tokens as f64 * share) as u64);
    Ok(Amount { usd: settings.budget_usd.unwrap_or_default(), tokens: settings.budget_tokens.unwrap_or_default() })
}

impl Amount {
    pub fn spent_by(tree: &Tree) -> Amount {
        Amount { usd: tree.spent.usd + tree.spent.estimated_usd, tokens: tree.spent.unpriced_tokens }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Amount {
        let add =
            |sum: Amount, it: Amount| Amount { usd: sum.usd + it.usd, tokens: sum.tokens.saturating_add(it.tokens) };
        amounts.fold(Amount::default(), add)
    }
}
