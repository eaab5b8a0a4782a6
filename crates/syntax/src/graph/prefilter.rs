//! Whether an occurrence of a name could be its definition, judged from the text around it.
//!
//! This spares a lookup from parsing every file that merely uses the name. A wrong yes costs a parse; a wrong no
//! loses a definition, so each rule errs towards yes.

use std::ops::Range;

use bstr::ByteSlice;

use super::text::is_word_byte;
use crate::grammar::Grammar;

const CONTEXT_BYTES: usize = 300;
const BASES_BYTES: usize = 2000;

const INHERITING_KEYWORDS: &str =
    "class struct record interface trait impl extends implements include extend prepend use";
const TYPE_KEYWORDS: &str = "class struct union enum interface record namespace module type define function";
const EXPRESSION_KEYWORDS: &str = "return new throw await else case typeof yield";

pub(super) fn could_define(language: Grammar, source: &[u8], name: Range<usize>) -> bool {
    let earlier = &source[name.start.saturating_sub(CONTEXT_BYTES)..name.start];
    let later = &source[name.end..source.len().min(name.end + CONTEXT_BYTES)];
    let before = earlier.rfind_byte(b'\n').map_or(earlier, |newline| &earlier[newline + 1..]);
    let before = before.strip_prefix("\u{feff}".as_bytes()).unwrap_or(before);
    let context = Context { earlier, before, after: later.trim_ascii_start() };
    match language {
        Grammar::Python => {
            context.follows("def class type")
                || (before.is_empty() && context.precedes("=:"))
                || (context.precedes("=:") && later.lines().next().is_some_and(|line| line.contains_str("lambda")))
        }
        Grammar::Rust => context.follows("fn struct enum union trait type mod const static mut macro_rules"),
        Grammar::Php => context.follows("function class interface trait enum const") || context.line_has("namespace"),
        Grammar::Ruby => context.line_has("def class module alias") || (context.begins_line() && context.precedes("=")),
        Grammar::Go => {
            context.follows("func type const var")
                || (before.starts_with(b"func") && before.trim_ascii_end().ends_with(b")"))
                || (context.begins_line() && !context.precedes(".:"))
                || (before.trim_ascii_end().ends_with(b",") && !before.contains(&b'('))
                || context.line_has("interface")
        }
        Grammar::JavaScript | Grammar::TypeScript | Grammar::Tsx => {
            context.follows("const let var") || context.precedes("=:?'\"") || context.could_declare()
        }
        Grammar::Java => context.could_declare() || context.precedes("{"),
        Grammar::CSharp => {
            context.could_declare()
                || context.precedes("{")
                || context.after.starts_with(b"=>")
                || context.could_implement_explicitly()
        }
        Grammar::C | Grammar::Cpp => {
            context.could_declare()
                || context.line_has("typedef using class struct namespace")
                || context.could_end_typedef()
        }
    }
}

/// Whether the name at `start` could be in a list of bases.
pub(super) fn could_be_base(language: Grammar, source: &[u8], start: usize) -> bool {
    let earlier = &source[start.saturating_sub(BASES_BYTES)..start];
    let header_start = match language {
        Grammar::Go => return true,
        Grammar::Python => earlier.rfind(":\n"),
        Grammar::Ruby => earlier.rfind("end\n"),
        _ => earlier.rfind("{\n"),
    };
    let header = &earlier[header_start.unwrap_or_default()..];
    header.split(|byte| !is_word_byte(*byte)).any(|word| is_among(word, INHERITING_KEYWORDS))
}

struct Context<'a> {
    earlier: &'a [u8],
    /// The start of the name's line.
    before: &'a [u8],
    /// What comes next, less leading space.
    after: &'a [u8],
}

impl Context<'_> {
    fn begins_line(&self) -> bool {
        self.before.trim_ascii().is_empty()
    }

    fn follows(&self, keywords: &str) -> bool {
        let earlier = self.earlier.trim_end_with(|c| c.is_whitespace() || "*&!\\\u{feff}".contains(c));
        let word = earlier.rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next().unwrap_or_default();
        is_among(word, keywords)
    }

    fn precedes(&self, characters: &str) -> bool {
        self.after.first().is_some_and(|byte| characters.as_bytes().contains(byte))
    }

    fn line_has(&self, keywords: &str) -> bool {
        self.before.split(|byte| !byte.is_ascii_alphabetic()).any(|word| is_among(word, keywords))
    }

    /// For languages in which no keyword introduces a method, and a definition looks much like a call.
    fn could_declare(&self) -> bool {
        if self.follows(TYPE_KEYWORDS) || self.line_has("namespace") || self.after.starts_with(b"/*") {
            return true;
        }
        let before = self.before.trim_ascii_end();
        let in_expression = before.ends_with(b"->")
            || before.last().is_some_and(|byte| b".=(!+|@".contains(byte))
            || (!before.is_empty() && self.follows(EXPRESSION_KEYWORDS));
        self.precedes("(<") && !in_expression && !self.is_call_statement()
    }

    /// `name(…);` alone on a line, after a finished statement, inside a function.
    fn is_call_statement(&self) -> bool {
        let line = self.after.lines().next().unwrap_or_default();
        let typed_parameters = line.contains(&b':');
        self.begins_line()
            && self.earlier.trim_ascii_end().ends_with(b";")
            && line.ends_with(b");")
            && !typed_parameters
            && self.before.len() > 4
    }

    /// As in `void IList.name(`.
    fn could_implement_explicitly(&self) -> bool {
        let before = self.before.trim_ascii();
        before.ends_with(b".")
            && before.contains(&b' ')
            && !before.contains(&b'=')
            && !self.line_has(EXPRESSION_KEYWORDS)
    }

    /// As in `} name;`, `} *name, other;` and `(*name)(int);`.
    fn could_end_typedef(&self) -> bool {
        let before = self.before.trim_ascii();
        let alone = before.iter().all(|byte| is_word_byte(*byte) || b"* \t".contains(byte));
        (self.precedes(";,[_") && (before.contains(&b'}') || (alone && self.earlier.contains_str("typedef"))))
            || (self.precedes(";") && self.earlier.trim_ascii_end().ends_with(b"}"))
            || (self.precedes(")") && self.after[1..].trim_ascii_start().starts_with(b"("))
    }
}

fn is_among(word: &[u8], keywords: &str) -> bool {
    keywords.split(' ').any(|keyword| keyword.as_bytes() == word)
}
