//! Splits a command line into words that remember their place, so that one runner's arguments can be rewritten
//! while the rest stays as the user typed it.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    pub span: Range<usize>,
}

/// The simple commands of a line, each without its redirections and any here-document that is not for a shell.
pub fn commands(line: &str) -> Vec<Vec<Word>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let (mut at, mut redirection, mut delimiters) = (0, None, Vec::new());
    while let Some(next) = line[at..].chars().next() {
        let rest = &line[at..];
        let operator = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if next == '#' {
            at += rest.find('\n').unwrap_or(rest.len());
        } else if rest.starts_with("\\\n") {
            at += 2;
        } else if operator.starts_with(['<', '>']) || rest.starts_with("&>") {
            let after = operator.trim_start_matches(['<', '>', '&']);
            redirection = operator.strip_suffix(after);
            at = line.len() - after.strip_prefix('-').filter(|_| redirection == Some("<<")).unwrap_or(after).len();
        } else if ends_a_command(next) {
            commands.push(std::mem::take(&mut words));
            at += 1;
            if next == '\n' {
                delimiters.drain(..).for_each(|delimiter: String| at += document_length(&line[at..], &delimiter));
            }
        } else if next.is_ascii_whitespace() {
            at += 1;
        } else {
            let span = at..at + word_length(rest);
            at = span.end;
            let raw = &line[span.clone()];
            let text = shlex::split(raw).map_or_else(|| raw.into(), |parts| parts.join(" "));
            match redirection.take() {
                None => words.push(Word { text, span }),
                Some("<<") if !words.iter().any(|word| ["sh", "bash"].contains(&super::file_name(&word.text))) => {
                    delimiters.push(text)
                }
                Some(_) => {}
            }
        }
    }
    commands.push(words);
    commands.retain(|words| !words.is_empty());
    commands
}

/// Up to the end of the delimiter's line. With no such line, `<<` was a shift, as in `((1 << 2))`.
fn document_length(text: &str, delimiter: &str) -> usize {
    let lines = text.split_inclusive('\n');
    let last = lines.clone().position(|line| line.trim_start_matches('\t').trim_end_matches('\n') == delimiter);
    last.map_or(0, |last| lines.take(last + 1).map(str::len).sum())
}

fn ends_a_command(character: char) -> bool {
    ";&|()\n".contains(character)
}

fn word_length(text: &str) -> usize {
    let mut closers = Vec::new();
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (closers.last().copied(), character) {
            (Some(closer), _) if closer == character => drop(closers.pop()),
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$') if characters.next_if(|&(_, next)| next == '(').is_some() => closers.push(')'),
            (Some('"'), _) => {}
            (_, '\'' | '"' | '`') => closers.push(character),
            (None, _) if character.is_ascii_whitespace() || ends_a_command(character) || "<>".contains(character) => {
                return at;
            }
            _ => {}
        }
    }
    text.len()
}

/// Quotes text as one word. NUL, which no path or argument can hold, yields an empty word.
pub fn quote(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or(Cow::Borrowed("''"))
}

/// Whether the word sets a variable for the command after it.
pub fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

/// Resolves `.` and `..` in a path below `directory`.
pub fn join(directory: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in directory.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// Each simple command with the directory, relative to the repository at `root`, that earlier `cd`s leave it in.
pub fn commands_with_directories(line: &str, root: &str) -> Vec<(String, Vec<Word>)> {
    let mut directory = String::new();
    let place = |words: Vec<Word>| {
        if let [program, to] = words.as_slice()
            && program.text == "cd"
        {
            directory = resolve(root, &directory, &to.text);
        }
        (directory.clone(), words)
    };
    commands(line).into_iter().map(place).collect()
}

/// A path that a command in `directory` names, made relative to the repository at `root`.
pub fn resolve(root: &str, directory: &str, path: &str) -> String {
    path.strip_prefix(root).map_or_else(|| join(directory, path), |inside| join("", inside))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(line: &str) -> Vec<Vec<String>> {
        commands(line).into_iter().map(|words| words.into_iter().map(|word| word.text).collect()).collect()
    }

    #[test]
    fn operators_quotes_and_redirections() {
        let line = "cd 'a b' && X=\"$(echo \"1 2\")\" pytest -k 'a|b' 2>&1 >log.txt | tail -3 # done; no";
        let commands = texts(line);
        assert_eq!(commands[0], ["cd", "a b"]);
        assert_eq!(commands[1][1..], ["pytest", "-k", "a|b"]);
        assert_eq!(commands[2..], [["tail", "-3"]]);
    }

    #[test]
    fn a_here_document_holds_commands_only_for_a_shell() {
        let line = "cat <<'A' <<- B >t.py; wc <<<A\npytest it's\nA\n\tgo test\n\tB\npytest t.py";
        assert_eq!(texts(line), [&["cat"][..], &["wc"], &["pytest", "t.py"]]);
        assert_eq!(texts("/bin/sh <<A\npytest\nA")[1], ["pytest"]);
    }

    #[test]
    fn any_line_splits_into_ordered_words() {
        let alphabet: Vec<char> = "a1 é\t\n'\"`$()\\;&|<<>#=-".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let line: String = (0..random.usize(..16)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let spans: Vec<_> = commands(&line).into_iter().flatten().map(|word| word.span).collect();
            assert!(spans.iter().all(|span| !span.is_empty() && line.get(span.clone()).is_some()), "{line:?}");
            assert!(spans.windows(2).all(|pair| pair[0].end <= pair[1].start), "{line:?}");
        }
    }
}
