//! One spending limit for every call of a run.
//!
//! A call reserves its worst case before it is sent and settles for what it was billed, so concurrent calls cannot
//! pass the limit between them.

use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex};

use crate::{ErrorKind, ModelError, Usage};

/// A call with less room than this waits for other calls to settle rather than risk being cut off.
const AMPLE_OUTPUT_TOKENS: u32 = 4096;

/// A limit in dollars, and one in tokens for models with no price. Share it between threads.
#[derive(Debug)]
pub struct Budget {
    limit_usd: Option<f64>,
    limit_tokens: Option<u64>,
    selection_share: f64,
    books: Mutex<Books>,
    settled: Condvar,
    shared: OnceLock<Arc<Budget>>,
}

#[derive(Debug, Default)]
struct Books {
    spent: f64,
    /// Estimates for replies that broke off before stating their usage. They may have been billed.
    doubtful: f64,
    /// Used by models with no price.
    tokens: u64,
    reserved: f64,
    reservations: usize,
    probes: usize,
}

/// Whose money a call spends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purse {
    /// Everything but the share held back for selection.
    Attempts,
    /// All that is left.
    Selection,
}

/// Where a call's costs and notices go.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    /// The limit that the call must keep.
    pub budget: &'a Budget,
    /// The part of it that the call may use.
    pub purse: Purse,
    /// Called for every billed try, failed ones too.
    pub on_charge: &'a (dyn Fn(Usage) + Sync),
    /// Called with the dollars that a broken try may have been billed beyond what it stated.
    pub on_estimate: &'a (dyn Fn(f64) + Sync),
    /// Called with whatever the user should hear, such as a retry.
    pub on_notice: &'a (dyn Fn(&str) + Sync),
}

/// The worst case of one try.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Quote {
    /// What it may cost whatever the output cap.
    pub fixed_usd: f64,
    pub output_token_usd: f64,
    /// The smallest output cap worth sending.
    pub least_output: u32,
    pub most_output: u32,
    /// The quote itself is in doubt until a bill has come, so only one such try is in flight at a time.
    pub is_probe: bool,
}

impl Quote {
    fn output_within(&self, usd: f64) -> u32 {
        match usd - self.fixed_usd {
            left if left < 0.0 => 0,
            _ if self.output_token_usd == 0.0 => self.most_output,
            left => ((left / self.output_token_usd) as u32).min(self.most_output),
        }
    }
}

/// Money set aside for one try, and given back when dropped.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    usd: f64,
    is_probe: bool,
    pub output_cap: u32,
    _of_shared: Option<Box<Reservation<'a>>>,
}

impl Budget {
    /// `selection_share`, from 0 to 1, is the part of the limit that attempts may not spend.
    pub fn new(limit_usd: Option<f64>, already_spent: f64, selection_share: f64) -> Budget {
        let books = Mutex::new(Books { spent: already_spent, ..Books::default() });
        Budget {
            limit_usd,
            limit_tokens: None,
            selection_share: selection_share.clamp(0.0, 1.0),
            books,
            settled: Condvar::new(),
            shared: OnceLock::new(),
        }
    }

    /// Lets models with no price be called, until they have used `limit` tokens between them.
    pub fn with_token_limit(mut self, limit: Option<u64>, already_used: u64) -> Budget {
        self.books.get_mut().tokens = already_used;
        Budget { limit_tokens: limit, ..self }
    }

    /// Says why a model with no price may not be called now.
    pub(crate) fn admit_unpriced(&self, name: &str, purse: Purse) -> Result<(), ModelError> {
        if self.limit_tokens.is_none() && self.is_limited() {
            let message = format!("{name} has no known price, so a budget cannot hold; add --price IN,OUT");
            return Err(ModelError::config(message));
        }
        if self.remaining(purse) == Some(0.0) {
            let message = "the default budget is used up; add --price IN,OUT and --budget USD, or --budget none";
            return Err(ModelError::new(ErrorKind::OverBudget, message));
        }
        Ok(())
    }

    pub(crate) fn charge_tokens(&self, usage: &Usage) {
        let mut books = self.books.lock();
        books.tokens = books.tokens.saturating_add(usage.prompt_tokens()).saturating_add(usage.output_tokens);
    }

    /// From now on every call must fit in `shared` too. Only the first such budget counts.
    pub fn draw_on(&self, shared: Arc<Budget>) {
        self.shared.get_or_init(|| shared);
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.limit_usd.is_some() || self.shared.get().is_some()
    }

    /// The dollars that were billed, without estimates.
    pub fn spent(&self) -> f64 {
        self.books.lock().spent
    }

    /// What the purse may still spend, calls in flight aside. `None` if there is no limit.
    pub fn remaining(&self, purse: Purse) -> Option<f64> {
        self.left(&self.books.lock(), purse)
    }

    fn left(&self, books: &Books, purse: Purse) -> Option<f64> {
        let share = if purse == Purse::Attempts { 1.0 - self.selection_share } else { 1.0 };
        if self.limit_tokens.is_some_and(|limit| books.tokens as f64 >= limit as f64 * share) {
            return Some(0.0);
        }
        self.limit_usd.map(|limit| (limit * share - books.spent - books.doubtful).max(0.0))
    }

    /// Waits until the try is affordable, and fails only if it would not be with nothing else in flight.
    /// `quote` is asked again after each wait, since a settled call may have changed it.
    pub(crate) fn reserve(&self, purse: Purse, quote: impl Fn() -> Quote) -> Result<Reservation<'_>, ModelError> {
        let mut own = self.reserve_own(purse, &quote)?;
        let Some(shared) = self.shared.get() else { return Ok(own) };
        // A cap that only the shared budget imposed would cut a reply short, where pausing the run loses nothing.
        let least_output = own.output_cap.min(AMPLE_OUTPUT_TOKENS);
        let within_own = || {
            let quote = quote();
            Quote {
                least_output: quote.least_output.max(least_output),
                most_output: own.output_cap,
                is_probe: false,
                ..quote
            }
        };
        let of_shared = shared.reserve_own(Purse::Selection, within_own).map_err(|_| {
            let message = "what is left of the total budget may not cover another call; raise --total-budget to go on";
            ModelError::new(ErrorKind::SharedBudget, message).for_every_call(true)
        })?;
        own.output_cap = of_shared.output_cap;
        own._of_shared = Some(Box::new(of_shared));
        Ok(own)
    }

    fn reserve_own(&self, purse: Purse, quote: impl Fn() -> Quote) -> Result<Reservation<'_>, ModelError> {
        let mut books = self.books.lock();
        loop {
            let quote = quote();
            let left = self.left(&books, purse).unwrap_or(f64::INFINITY);
            if quote.output_within(left) < quote.least_output {
                return Err(ModelError::new(
                    ErrorKind::OverBudget,
                    format!("the ${left:.4} left of the budget may not cover another call; raise --budget to go on"),
                ));
            }
            let output_cap = quote.output_within(left - books.reserved);
            let ample = output_cap >= AMPLE_OUTPUT_TOKENS.max(quote.least_output).min(quote.most_output);
            if books.reservations == 0 || (ample && !(quote.is_probe && books.probes > 0)) {
                let usd = quote.fixed_usd + quote.output_token_usd * f64::from(output_cap);
                books.reserved += usd;
                books.reservations += 1;
                books.probes += usize::from(quote.is_probe);
                return Ok(Reservation { budget: self, usd, is_probe: quote.is_probe, output_cap, _of_shared: None });
            }
            self.settled.wait(&mut books);
        }
    }

    pub(crate) fn charge(&self, usd: f64) {
        self.books.lock().spent += usd;
        self.shared.get().inspect(|shared| shared.charge(usd));
    }

    /// Counts against the limit without being reported as spent.
    pub fn doubt(&self, usd: f64) {
        self.books.lock().doubtful += usd;
        self.shared.get().inspect(|shared| shared.doubt(usd));
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut books = self.budget.books.lock();
        books.reservations -= 1;
        books.probes -= usize::from(self.is_probe);
        // Rounding must not leave a remainder that nobody holds.
        books.reserved = if books.reservations == 0 { 0.0 } else { books.reserved - self.usd };
        self.budget.settled.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUOTE: Quote =
        Quote { fixed_usd: 0.1, output_token_usd: 1e-4, least_output: 100, most_output: 8000, is_probe: false };

    #[test]
    fn the_cap_shrinks_to_fit_and_selection_keeps_its_share() {
        let budget = Budget::new(Some(1.0), 0.3, 0.5);
        let cap = budget.reserve(Purse::Attempts, || QUOTE).unwrap().output_cap;
        assert!((999..=1000).contains(&cap), "{cap}");
        budget.charge(0.15);
        assert_eq!(budget.reserve(Purse::Attempts, || QUOTE).err().unwrap().kind(), ErrorKind::OverBudget);
        assert!(budget.reserve(Purse::Selection, || QUOTE).is_ok());
    }

    #[test]
    fn concurrent_calls_use_up_the_limit_and_never_pass_it() {
        for seed in 0..20 {
            let budget = Budget::new(Some(10.0), 0.0, 0.0);
            std::thread::scope(|scope| {
                for worker in 0..8 {
                    let (budget, mut rng) = (&budget, fastrand::Rng::with_seed(seed * 8 + worker));
                    scope.spawn(move || {
                        while let Ok(reservation) = budget.reserve(Purse::Attempts, || QUOTE) {
                            std::thread::yield_now();
                            budget.charge(reservation.usd * rng.f64().sqrt());
                        }
                    });
                }
            });
            assert!((9.88..=10.0).contains(&budget.spent()), "{}", budget.spent());
        }
    }
}
