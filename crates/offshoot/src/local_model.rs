//! Getting the embedded model ready.

use std::io::{self, IsTerminal};
use std::{env, thread};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use offshoot_history::Settings;
use offshoot_local_model::{Library, Progress};
use offshoot_model::ModelError;
use parking_lot::Mutex;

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
        let display = Mutex::new(Display::default());
        let prepare = || Library::from_env()?.prepare(&name.parse()?, &|progress| display.lock().show(progress));
        prepare().map_err(ModelError::from)?;
    }
    Ok(())
}

/// A bar on a terminal, and a line for each quarter elsewhere.
#[derive(Default)]
struct Display {
    heading: &'static str,
    bar: Option<ProgressBar>,
    quarters_said: u64,
}

impl Display {
    fn show(&mut self, progress: Progress) {
        let (heading, size, figures, done, total) = match progress {
            Progress::Waiting => return terminal::say("Waiting for another process that is preparing the model."),
            Progress::Downloading { done, total } => {
                // A server that states no size has a total that grows with the download.
                let size = if done < total { format!(" ({})", DecimalBytes(total)) } else { String::new() };
                ("Downloading the model", size, "{decimal_bytes}, {eta} left", done, total)
            }
            Progress::Quantising { done, total } => ("Quantising it, once", String::new(), "{percent}%", done, total),
        };
        if self.heading != heading {
            let style = ProgressStyle::with_template(&format!("{{bar:40}} {figures}"));
            let bar = ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            *self = Display { heading, bar: Some(bar), quarters_said: 0 };
            terminal::say(&format!("{heading}{size}."));
        }
        if let Some(bar) = &self.bar {
            bar.set_length(total);
            bar.set_position(done);
        }
        let quarters = (4 * done).checked_div(total).unwrap_or(0);
        if quarters > self.quarters_said && !io::stderr().is_terminal() {
            self.quarters_said = quarters;
            terminal::say(&format!("  {}%", 25 * quarters));
        }
    }
}
