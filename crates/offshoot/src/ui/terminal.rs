//! The only writer to stdout and stderr. Results go to stdout, and everything else to stderr.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::sync::Once;
use std::time::Duration;
use std::{mem, thread};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use serde::Serialize;

pub use super::line::defuse;
use super::line::{ACCENT, BAD, DOUBT, Line, is_active};

const REPAINT: Duration = Duration::from_millis(100);

/// The room in a terminal.
#[derive(Clone, Copy)]
pub struct Screen {
    pub rows: usize,
    pub columns: usize,
}

impl Screen {
    pub fn of_stdout() -> Option<Screen> {
        Screen::of(&Term::stdout())
    }

    pub fn of_stderr() -> Option<Screen> {
        Screen::of(&Term::stderr())
    }

    fn of(terminal: &Term) -> Option<Screen> {
        let (rows, columns) = terminal.is_term().then(|| terminal.size())?;
        Some(Screen { rows: rows.into(), columns: columns.into() })
    }
}

/// Writes data to stdout: byte for byte to a program, and defused to a person.
pub fn print(data: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { print_text(data) } else { write_stdout(data) }
}

/// Writes words for a person to stdout, which may reach a terminal through a pager.
pub fn print_text(text: &str) -> io::Result<()> {
    write_stdout(&defuse(text))
}

pub fn print_lines(lines: &[Line]) -> io::Result<()> {
    write_stdout(&render(lines, AutoStream::choice(&io::stdout())))
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    write_stdout(&escape_json(&serde_json::to_string_pretty(value)?))
}

/// The same JSON value, ended by a line break, with `\u` escapes for all that could drive a terminal.
pub(super) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if is_active(character) {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(escaped, "\\u{unit:04x}"));
        } else {
            escaped.push(character);
        }
    }
    escaped + "\n"
}

pub(super) fn write_stdout(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn say(text: &str) {
    write_stderr(&format!("{}\n", defuse(text)));
}

pub fn say_lines(lines: &[Line]) {
    write_stderr(&render(lines, AutoStream::choice(&io::stderr())));
}

pub fn note(message: &str) {
    say_as(ACCENT, "note", message);
}

pub fn warn(message: &str) {
    say_as(DOUBT, "warning", message);
}

pub fn error(message: &str) {
    say_as(BAD, "error", message);
}

fn say_as(style: Style, kind: &str, message: &str) {
    let mut lines = message.lines().map(Line::plain);
    let first = Line::of(style.bold(), format!("{kind}: ")).then(lines.next().unwrap_or_default());
    say_lines(&[first].into_iter().chain(lines).collect::<Vec<_>>());
}

fn render(lines: &[Line], colours: ColorChoice) -> String {
    lines.iter().map(|line| line.render(colours != ColorChoice::Never).into_owned() + "\n").collect()
}

fn write_stderr(text: &str) {
    // With stderr gone there is nowhere left to complain, and the run should go on.
    let write = || _ = io::stderr().write_all(text.as_bytes());
    match &*LIVE.lock() {
        Some(live) => live.area.suspend(write),
        None => write(),
    }
}

type Painter = Box<dyn Fn(Screen) -> Vec<Line> + Send>;

/// Lines at the bottom of the terminal that are painted again and again. All else is written above them.
struct Live {
    area: ProgressBar,
    painter: Painter,
}

static LIVE: Mutex<Option<Live>> = Mutex::new(None);

pub fn can_be_live() -> bool {
    !ProgressDrawTarget::stderr().is_hidden()
}

/// `painter` must not write to the terminal, nor wait for anything that does.
pub fn start_live(painter: Painter) {
    static REPAINTING: Once = Once::new();
    let style = ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
    *LIVE.lock() = Some(Live { area: ProgressBar::no_length().with_style(style), painter });
    REPAINTING.call_once(|| drop(thread::spawn(repaint_for_ever)));
}

fn repaint_for_ever() {
    let colours = AutoStream::choice(&io::stderr());
    loop {
        thread::sleep(REPAINT);
        if let Some((live, screen)) = LIVE.lock().as_ref().zip(Screen::of_stderr()) {
            live.area.set_message(render(&(live.painter)(screen), colours).trim_end_matches('\n').to_owned());
        }
    }
}

pub fn clear_live() {
    take_live();
}

fn take_live() -> Option<Painter> {
    let mut live = LIVE.lock();
    let Live { area, painter } = live.take()?;
    area.finish_and_clear();
    Some(painter)
}

/// Lends the bottom of the terminal to `work`, for a progress bar of its own.
#[cfg(feature = "local")]
pub fn without_live<T>(work: impl FnOnce() -> T) -> T {
    let painter = take_live();
    let result = work();
    painter.into_iter().for_each(start_live);
    result
}

/// Leaves the live lines as they stand. They could not be erased cleanly, since the echo of Ctrl-C moves the cursor.
pub fn freeze_live() {
    if let Some(live) = LIVE.lock().take() {
        // Dropping the area would erase it.
        mem::forget(live);
        _ = io::stderr().write_all(b"\n");
    }
}
