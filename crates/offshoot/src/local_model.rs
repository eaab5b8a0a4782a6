//! Getting the embedded model ready.

use std::io::{self, IsTerminal};
use std::{env, thread};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use offshoot_history::Settings;
use offshoot_local_model::{Library, Progress};
use offshoot_model::ModelError;

use crate::ui::terminal;

/// Beyond this, memory bandwidth is the limit.
const MOST_THREADS: usize = 8;

/// Candle starts a spinning thread for each core of the host, even in a container that may use only two.
///
/// Call it before any thread is started.
pub fn limit_threads() {
    const VARIABLE: &str = "CANDLE_NUM_THREADS";
    if env::var_os(VARIABLE).is_none() {
        let threads = thread::available_parallelism().map_or(1, |usable| usable.get().min(MOST_THREADS));
        // SAFETY: the process has one thread.
        #[expect(unsafe_code, reason = "candle has no other setting for it")]
        unsafe {
            env::set_var(VARIABLE, threads.to_string());
        }
    }
}

/// Downloads and quantises the run's `local/` models, if that has not been done, in view of the user.
pub fn prepare(settings: &Settings) -> offshoot_engine::Result<()> {
    let specs = settings.coders.iter().chain(settings.role_models.values());
    for name in specs.filter_map(|spec| spec.name.strip_prefix("local/")) {
        let bar = ProgressBar::no_length();
        let prepare = || Library::from_env()?.prepare(&name.parse()?, &|progress| show(&bar, progress));
        prepare().map_err(ModelError::from)?;
    }
    Ok(())
}

/// Shows `progress` as a bar on a terminal, and as a line for each quarter elsewhere. The bar's prefix is its stage.
fn show(bar: &ProgressBar, progress: Progress) {
    let (heading, figures, done, total) = match progress {
        Progress::Waiting => return terminal::say("Waiting for another process that is preparing the model."),
        Progress::Downloading { done, total } => ("Downloading the model", "{decimal_bytes}, {eta} left", done, total),
        Progress::Quantising { done, total } => ("Quantising it, once", "{percent}%", done, total),
    };
    if bar.prefix() != heading {
        // A server that states no size has a total that grows with the download.
        let has_size = matches!(progress, Progress::Downloading { .. }) && done < total;
        let size = has_size.then(|| format!(" ({})", DecimalBytes(total)));
        bar.suspend(|| terminal::say(&format!("{heading}{}.", size.unwrap_or_default())));
        ProgressStyle::with_template(&format!("{{bar:40}} {figures}")).into_iter().for_each(|it| bar.set_style(it));
        bar.set_prefix(heading);
        bar.reset();
    }
    let quarters = |done: u64| (4 * done).checked_div(total).unwrap_or(0);
    if quarters(done) > quarters(bar.position()) && !io::stderr().is_terminal() {
        terminal::say(&format!("  {}%", 25 * quarters(done)));
    }
    bar.set_length(total);
    bar.set_position(done);
}
