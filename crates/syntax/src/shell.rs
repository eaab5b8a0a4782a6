//! Reads a shell command line: its simple commands, and the paths that it mentions. Never a security boundary.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use tree_sitter::Node;

use crate::{grammar, paths};

/// Bounds recursion on absurdly nested commands.
const MAX_DEPTH: usize = 200;

/// Paths that a command may read or edit, in order and without repeats, with `cd` followed.
///
/// They are relative to where the command starts, unless it makes them absolute. Most words of a command could be
/// paths, so the caller keeps those that are files.
pub fn shell_words(line: &str) -> Vec<String> {
    let (mut paths, mut seen) = (Reader::read(line).paths, HashSet::new());
    paths.retain(|path| !path.is_empty() && seen.insert(path.clone()));
    paths
}

/// The simple commands of a line, with those of a here-document that a shell reads, and without those in `$(...)`.
/// A line that does not parse has none.
pub fn commands(line: &str) -> Vec<Command> {
    Reader::read(line).commands
}

/// A program with its arguments and the assignments before it, and without its redirections.
#[derive(Clone, Debug)]
pub struct Command {
    /// Where earlier `cd`s leave it, relative to where the line starts unless they make it absolute.
    pub directory: String,
    /// In order.
    pub words: Vec<Word>,
}

/// A word that remembers its place, so that it can be rewritten while the rest of the line stays as it was typed.
#[derive(Clone, Debug)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    /// Its bytes in the line.
    pub span: Range<usize>,
}

impl Command {
    /// The text of each word.
    pub fn texts(&self) -> Vec<&str> {
        self.words.iter().map(|word| word.text.as_str()).collect()
    }

    /// The index of the word that names the program, after any assignments.
    pub fn program(&self) -> Option<usize> {
        self.words.iter().position(|word| !is_assignment(&word.text))
    }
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

#[derive(Default)]
struct Reader<'a> {
    line: &'a str,
    directory: String,
    paths: Vec<String>,
    commands: Vec<Command>,
    in_substitution: bool,
}

impl<'a> Reader<'a> {
    fn read(line: &'a str) -> Self {
        let mut reader = Reader { line, ..Reader::default() };
        let Some(tree) = grammar::parse_shell(line) else { return reader };
        reader.visit(tree.root_node(), 0);
        if tree.root_node().has_error() {
            reader.commands.clear();
        }
        reader
    }

    fn visit(&mut self, node: Node, depth: usize) {
        match node.kind() {
            _ if depth > MAX_DEPTH => {}
            "command" if self.add_command(node) => {}
            "word" | "string" | "raw_string" | "concatenation" => {
                let word = self.unquoted(node);
                if !word.starts_with('-') && !word.contains('\n') {
                    self.paths.push(paths::join(&self.directory, &word));
                }
                self.add_embedded_paths(&word);
            }
            "heredoc_body" => self.add_document(node, depth),
            kind => {
                let is_substitution = matches!(kind, "command_substitution" | "process_substitution");
                let outer =
                    (kind == "subshell" || is_substitution).then(|| (self.directory.clone(), self.in_substitution));
                self.in_substitution |= is_substitution;
                for child in node.named_children(&mut node.walk()) {
                    self.visit(child, depth + 1);
                }
                if let Some(outer) = outer {
                    (self.directory, self.in_substitution) = outer;
                }
            }
        }
    }

    /// Returns whether the command only changes the directory.
    fn add_command(&mut self, node: Node) -> bool {
        let mut cursor = node.walk();
        let is_word = |part: &Node| {
            !part.kind().ends_with("redirect")
                && part.kind() != "subshell"
                && !part.is_extra()
                && !part.byte_range().is_empty()
        };
        let words = node.named_children(&mut cursor).filter(is_word);
        let words: Vec<_> = words.map(|word| Word { text: self.unquoted(word), span: word.byte_range() }).collect();
        if words.first().is_some_and(|program| matches!(program.text.as_str(), "cd" | "pushd")) {
            words[1..].last().inspect(|target| self.directory = paths::join(&self.directory, &target.text));
            return true;
        }
        if !self.in_substitution && !words.is_empty() {
            self.commands.push(Command { directory: self.directory.clone(), words });
        }
        false
    }

    fn add_document(&mut self, body: Node, depth: usize) {
        self.add_embedded_paths(self.text(body));
        let is_shell = |word: &Word| ["sh", "bash"].contains(&paths::file_name(&word.text));
        if self.commands.last().is_some_and(|command| command.words.iter().any(is_shell)) {
            // Blanks in place of what precedes the document keep each word's place in the whole line.
            let script = " ".repeat(body.start_byte()) + self.text(body);
            grammar::parse_shell(&script).inspect(|tree| self.visit(tree.root_node(), depth + MAX_DEPTH / 4));
        }
    }

    /// Finds `a/b.py` in `--file=a/b.py`, `a/b.py::test` and an inline script's `open("a/b.py")`.
    fn add_embedded_paths(&mut self, text: &str) {
        let pieces = text.split(|c: char| !c.is_alphanumeric() && !"_-./+@".contains(c));
        let with_extension = pieces.filter(|piece| piece.trim_matches('.').contains('.'));
        self.paths.extend(with_extension.map(|piece| paths::join(&self.directory, piece)));
    }

    fn text(&self, node: Node) -> &'a str {
        self.line.get(node.byte_range()).unwrap_or_default()
    }

    fn unquoted(&self, node: Node) -> String {
        let text = self.text(node);
        shlex::Shlex::new(text).next().unwrap_or_else(|| text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_files_of_a_command() {
        for (command, path) in [
            ("cd src && sed -n '1,5p' ../lib/./a.py | head", "lib/a.py"),
            ("cd /repo/x; cat a.py", "/repo/x/a.py"),
            ("(cd src; ls); cat Makefile", "Makefile"),
            ("cat 'my dir/a b.py'", "my dir/a b.py"),
            ("cat my\\ file", "my file"),
            ("cd src && echo x >> a.txt", "src/a.txt"),
            ("pytest tests/test_a.py::test_b", "tests/test_a.py"),
            ("python - <<'EOF'\nopen(\"pkg/a.py\").read()\nEOF", "pkg/a.py"),
            ("grep --file=words.txt 'unclosed", "words.txt"),
        ] {
            let words = shell_words(command);
            assert!(words.iter().any(|word| word == path), "{command}: {words:?}");
        }
    }

    fn texts(line: &str) -> Vec<Vec<String>> {
        commands(line).into_iter().map(|command| command.words.into_iter().map(|word| word.text).collect()).collect()
    }

    #[test]
    fn operators_quotes_and_redirections() {
        let line = "cd 'a b' && X=\"$(echo \"1 2\")\" pytest -k 'a|b' 2>&1 >log.txt | tail -3 # done; no";
        let commands = texts(line);
        assert_eq!(super::commands(line)[0].directory, "a b");
        assert_eq!(commands[0][1..], ["pytest", "-k", "a|b"]);
        assert_eq!(commands[1..], [["tail", "-3"]]);
    }

    #[test]
    fn a_here_document_holds_commands_only_for_a_shell() {
        let line = "cat <<'A' >t.py\npytest it's\nA\nwc <<<A\npytest t.py";
        assert_eq!(texts(line), [&["cat"][..], &["wc"], &["pytest", "t.py"]]);
        assert_eq!(texts("/bin/sh <<A\npytest\nA")[1], ["pytest"]);
    }

    #[test]
    fn any_line_splits_into_ordered_words() {
        let alphabet: Vec<char> = "a1 é\t\n'\"`$()\\;&|<<>#=-".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let line: String = (0..random.usize(..16)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let spans: Vec<_> =
                commands(&line).into_iter().flat_map(|command| command.words).map(|word| word.span).collect();
            assert!(spans.iter().all(|span| !span.is_empty() && line.get(span.clone()).is_some()), "{line:?}");
            assert!(spans.windows(2).all(|pair| pair[0].end <= pair[1].start), "{line:?}");
        }
    }

    #[test]
    fn comments_and_directories_entered_are_not_files() {
        assert_eq!(shell_words("cd src # see a.py"), Vec::<String>::new());
    }
}
