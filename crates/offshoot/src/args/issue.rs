//! Takes words, a file or an address, and gives the text of the issue.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use clap::Args;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use offshoot_batch::input::{self, SAVE_AS_TEXT};
use offshoot_history::MAX_ISSUE_BYTES;

use crate::forge;
use crate::ui::terminal;

const TOO_LONG: &str = "the issue is longer than the limit of 1 MiB. Cut it down to what matters";

#[derive(Args, Clone, Default)]
pub struct IssueArgs {
    /// What is wrong, in words, or the address of a GitHub or GitLab issue
    #[arg(conflicts_with = "file")]
    pub issue: Option<String>,
    /// Read the issue from a file, or from standard input with -
    #[arg(short, long)]
    pub file: Option<PathBuf>,
}

impl IssueArgs {
    pub fn read(&self) -> Result<String> {
        match (self.issue.as_deref().map(str::trim), &self.file) {
            (_, Some(file)) => IssueArgs::read_file(file),
            (Some(issue), _) if issue == "-" || forge::is_address(issue) => IssueArgs::read_file(issue.as_ref()),
            (Some(issue), _) => {
                refuse_a_mere_name(issue)?;
                tidy(issue)
            }
            (None, None) => bail!(
                "there is no issue to solve. Describe it as an argument, use -f FILE, or give a failing command as --accept CMD"
            ),
        }
    }

    /// Reads a file, standard input for `-`, or the issue at an address.
    pub fn read_file(path: &Path) -> Result<String> {
        if let Some(address) = path.to_str().filter(|text| forge::is_address(text) && !path.exists()) {
            return tidy(&forge::fetch_issue(address, terminal::say, terminal::warn)?);
        }
        let cannot_read = || format!("cannot read the issue from {}", path.display());
        let source: Box<dyn Read> = if path == Path::new("-") {
            if io::stdin().is_terminal() {
                terminal::say("Type the issue, then Ctrl-D on a line of its own.");
            }
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path).with_context(cannot_read)?)
        };
        // UTF-16 takes up to twice the bytes of the same text in UTF-8.
        let (mut bytes, most) = (Vec::new(), 2 * MAX_ISSUE_BYTES + 2);
        source.take(most as u64 + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
        ensure!(bytes.len() <= most, TOO_LONG);
        tidy(&decode(&bytes).with_context(cannot_read)?)
    }
}

/// A model that is given only a file's name or an issue's number would spend money on guessing.
fn refuse_a_mere_name(issue: &str) -> Result<()> {
    let names_a_document = [".md", ".markdown", ".txt", ".rst"].iter().any(|end| issue.to_lowercase().ends_with(end));
    if Path::new(issue).is_file() || names_a_document && !issue.contains(char::is_whitespace) {
        bail!("`{issue}` is a file's name, not a description. To read the issue from it, use -f {issue}");
    }
    let is_number = issue.trim_start_matches('#').parse::<u64>().is_ok();
    ensure!(!is_number, "`{issue}` is a number, not a description. Give the issue's whole address, from https://");
    Ok(())
}

fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(!bytes.starts_with(b"{\\rtf") && !bytes.starts_with(b"%PDF-"), "it is rich text or a PDF. {SAVE_AS_TEXT}");
    let encoding = Encoding::for_bom(bytes).map_or_else(|| unmarked_encoding(bytes), |(marked, _)| marked);
    let text = input::decode(bytes, encoding)?;
    if encoding == WINDOWS_1252 {
        terminal::warn("the issue is not UTF-8, so it is read as Windows-1252.");
    }
    Ok(text.into_owned())
}

/// The detector never says UTF-16, which shows in the zero beside each ASCII character.
fn unmarked_encoding(bytes: &[u8]) -> &'static Encoding {
    let zeros = |offset: usize| bytes.iter().skip(offset).step_by(2).filter(|byte| **byte == 0).count();
    let has_zeros = |offset| zeros(offset) * 16 > bytes.len() && zeros(offset) > 4 * zeros(1 - offset);
    // A file that is partly UTF-8 is damaged, and is refused with the line at fault.
    let is_western = !bytes.is_ascii() && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) && {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        // The domain is a hint of the region. With none, "£5" is taken for Polish.
        detector.guess(Some(b"uk"), Utf8Detection::Deny) == WINDOWS_1252
    };
    let guesses = [(has_zeros(1), UTF_16LE), (has_zeros(0), UTF_16BE), (is_western, WINDOWS_1252)];
    guesses.into_iter().find(|(fits, _)| *fits).map_or(UTF_8, |(_, encoding)| encoding)
}

pub fn tidy(issue: &str) -> Result<String> {
    let issue = issue.replace("\r\n", "\n").replace('\r', "\n").trim_start_matches('\u{feff}').trim().to_owned();
    ensure!(!issue.is_empty(), "the issue is empty. Say what is wrong and what should happen instead");
    ensure!(issue.len() <= MAX_ISSUE_BYTES, TOO_LONG);
    Ok(issue)
}
