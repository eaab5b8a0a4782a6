//! Takes a file's bytes, and gives the places of the secret values in them.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use crate::file_kind::{self, is_among, words};

/// Values that say what they are, wherever they stand. Each has one group, which is the secret part.
static FORMATS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\b(?:sk-|[sr]k_live_|[sr]k_test_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AIza|ya29\.|GOCSPX-|hf_|npm_|pypi-|SG\.|hv[sb]\.|do[pr]_v1_|shp(?:at|ss)_|gsk_|xai-|dckr_pat_|AGE-SECRET-KEY-|hooks\.slack\.com/services/|/api/webhooks/)([\w./+-]{16,})
        | \b(A[KS]IA[A-Z0-9]{16}(?:,[\w/+]{40})?)
        | \beyJ[\w-]{8,}\.(eyJ[\w-]{8,}\.[\w-]{16,})
        | \b(?:Bearer|Basic)\x20([\w./+=-]{16,})
        | (?:\x20-u|--user)\x20[\w.@-]+:(\S{6,})
        | \bmysql\w*\x20[^\n]{0,80}\x20-p(\S{6,})
        | \$(?:apr1|2[aby]|[156y])\$([\w./$]{24,})
        | (?m:^)[\w.*-]+:(?:\d{4,5}|\*):[\w*-]+:[\w*@.-]+:(\S{4,})"#,
    )
});
/// Places that take a password by position, with no name before it. Each has one group, which is the password.
static POSITIONS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"://(?:[^\s/:@"']*:([^\s/@"']+)|(\w{20,}))@
        | :([^\s:"']+)@(?:tcp|unix)\(
        | \b(?:(?:sshpass|(?:docker|podman|az|oc)\x20login|mongo\w*)\b[^\n]{0,80}?\x20-p|redis-cli\b[^\n]{0,80}?\x20-a)
            \x20?(?:'([^'\n]+)'|"([^"\n]+)"|([^\s"']+))
        | (?i:identified\s+(?:with\s+\w+\s+)?by|(?:with|encrypted|login)\s+password)\s+["']([^"'\n]+)["']
        | (?i:log_?in|sign_?in|authenticate|auth|credentials?)(?:\x20?=\x20?)?\(\s*[^,()\n]{1,80},\s*["']([^"'\s]+)["']"#,
    )
});
/// The entries of a Kubernetes `Secret`, whose names are the user's own.
static MANIFEST_DATA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m:^)(?:data|stringData):\s*\n(?:[\x20\r][^\n]*\n?|\n)+ | "(?:data|stringData)":\s*\{[^}]*"#)
});
static MANIFEST_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)(?:^\x20+(?:[\w.-]+:(?:\x20+|\r?$))?|":\x20*)(?:"([^"\n]*)"|'([^'\n]*)'|([^\r\n{]*))"#)
});
/// A wallet's recovery phrase, as a whole line or a whole string.
static PHRASE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)(?:^|["'=]|:\x20)((?:[a-z]{3,8}\x20){11,23}[a-z]{3,8})(?:["']|\r?$)"#));
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:PRIVATE\x20KEY(?:\x20BLOCK)?-----|Static\x20key\x20V1-----|Private-Lines:)(?s:.*?)(?:-----END|Private-MAC|\z)",
    )
});
static BASE64: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\[nr]|([A-Za-z0-9+/]{32,})"));
/// A name that ends in a telling word, whatever joins it to its value in some syntax, and the value.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)(?:(?<password>pass(?:word|wd|phrase)?|pwd|mnemonic|(?:secret|encryption|signing|master)[_.-]?key|secret)
            | (?<token>token|(?:api|access|private|account|shared|license)[_.-]?key|credentials?|auth|cookie|psk|salt) | key)
        (?:[_.-]?(?:base|prod|production|live|dev|data|string|value|\d+) | (?-i:_[A-Z0-9]{2,12}\b))? \\?["'\]]{0,2}
        (?: :\x20*&?\w+\x20*= | ,?\s*"?value"?\x20*[:=] | </key>\s*<string> | \x20*(?:=>|:=|[:=>]) | (?<loose>[,\x20\t]) ) [\x20\t]*
        (?:[|>][+-]?\r?\n\x20+)?
        (?: \r?\n\s*"(?<below>[^"\n]+)"\s*[,}] | \\"(?<escaped>[^"\\\n]+)\\" | "(?<double>[^"\n]+)" | '(?<single>[^'\n]+)' | (?<bare>[^\s"'<,;&\\]+) )"#,
    )
});
static ANY_SETTING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(\w+)["']?\x20*[:=]\x20*(["']?)([\w+/=-]{20,})(?:["',;\s]|\z)"#));

const PLACEHOLDERS: &[&str] = &["example", "your", "xxxx", "****", "changeme", "change-me", "placeholder", "redacted"];
const USUAL_PASSWORDS: &str = "password passwd pass secret postgres mysql root admin guest test user rabbitmq redis minioadmin \
    changeit required optional undefined string true false null none";
/// After a telling word, these make the name that of a setting about secrets, as in `PASSWORD_FILE`.
const ABOUT_SECRETS: &str = "file path dir url uri name field type length ttl id header env hasher hashers algorithm algo \
    scheme method backend class encoder encoding validator provider policy format mode re regex pattern label prompt";
const ALGORITHMS: &str = "pbkdf2 argon2 argon2i argon2id bcrypt scrypt scram sha sha1 sha256 sha512 md5 hmac 256 512";
const PUBLIC_NAMES: &[&str] =
    &["pub", "cache", "hash", "sha", "sum", "digest", "integrity", "etag", "name", "path", "file"];

/// How a file is to be read.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    /// An unquoted value is then an expression, and no secret.
    pub quotes_strings: bool,
    /// The user keeps it out of git, or has named it for secrets, so weaker evidence will do.
    pub is_private: bool,
    /// Long files are mostly generated, and full of random strings that are no secrets.
    pub is_short: bool,
}

#[allow(clippy::unwrap_used, reason = "the patterns are fixed, and every test of the rule compiles them")]
fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?x-u){source}")).unwrap()
}

/// In order, and apart from one another.
pub(super) fn find(text: &[u8], syntax: Syntax) -> Vec<Range<usize>> {
    fn group<'a>(found: Captures<'a>) -> Option<regex::bytes::Match<'a>> {
        found.iter().skip(1).flatten().next()
    }
    let is_token = |value: &[u8]| {
        !is_placeholder(value)
            && (mixes_letters_and_digits(value) || is_random(value) || !value.iter().any(u8::is_ascii_lowercase))
    };
    let mut ranges: Vec<_> = FORMATS
        .captures_iter(text)
        .filter_map(group)
        .filter(|it| is_token(it.as_bytes()))
        .map(|it| it.range())
        .collect();
    let passwords = POSITIONS.captures_iter(text).filter_map(group);
    ranges.extend(passwords.filter(|it| is_password(it.as_bytes(), true)).map(|it| it.range()));
    if ["kind: Secret", "\"Secret\""].iter().any(|kind| text.contains_str(kind)) {
        for data in MANIFEST_DATA.find_iter(text) {
            let values = MANIFEST_VALUE.captures_iter(data.as_bytes()).filter_map(group);
            let values = values.filter(|it| it.len() >= 4 && !is_placeholder(it.as_bytes()));
            ranges.extend(values.map(|value| data.start() + value.start()..data.start() + value.end()));
        }
    }
    if syntax.is_short {
        let phrases = PHRASE.captures_iter(text).filter_map(group);
        ranges.extend(phrases.filter(|it| is_recovery_phrase(it.as_bytes())).map(|it| it.range()));
    }
    if text.contains_str("-----BEGIN") || text.contains_str("Private-Lines") {
        for key in PRIVATE_KEY.find_iter(text) {
            let lines = BASE64.captures_iter(key.as_bytes()).filter_map(group);
            ranges.extend(lines.map(|line| key.start() + line.start()..key.start() + line.end()));
        }
    }
    let mut start = 0;
    while let Some(setting) = SETTING.captures_at(text, start) {
        let value = secret_of(&setting, text, syntax);
        // What was taken for a harmless value may hold the next name.
        start = value.as_ref().map_or(setting.get_match().start() + 1, |value| value.end);
        ranges.extend(value);
    }
    // A file that is known to hold one secret may hold others, under names that say nothing.
    if syntax.is_short && (syntax.is_private || !ranges.is_empty() && !syntax.quotes_strings) {
        let is_secret =
            |it: &Captures| is_random(&it[3]) && !is_public(&it[1]) && !(syntax.quotes_strings && it[2].is_empty());
        ranges.extend(ANY_SETTING.captures_iter(text).filter(is_secret).filter_map(|it| Some(it.get(3)?.range())));
    }
    if syntax.is_short && syntax.is_private {
        ranges.extend(on_telling_lines(text, syntax));
    }
    ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    ranges
}

/// Values that only their line gives away, as in a note, a command or a syntax that nothing above knows.
fn on_telling_lines(text: &[u8], syntax: Syntax) -> impl Iterator<Item = Range<usize>> {
    const TELLING: &[&str] =
        &["pass", "secret", "token", "api_key", "apikey", "credential", "sig=", "private", "accounts"];
    text.lines().flat_map(move |line| {
        let lower = line.to_ascii_lowercase();
        let is_checksum = ["sha", "hash", "integrity", "commit", "public"].iter().any(|word| lower.contains_str(word));
        let after = TELLING
            .iter()
            .filter_map(|word| lower.find(word))
            .min()
            .filter(|_| !is_checksum)
            .map_or(&[][..], |at| &line[at..]);
        let is_about_password = lower.contains_str("password") && !syntax.quotes_strings;
        let is_secret = move |word: &&[u8]| {
            let is_typed =
                word.len() >= 8 && word.iter().any(u8::is_ascii_uppercase) && word.find_byteset("./_(").is_none();
            is_random(word) && !syntax.quotes_strings
                || is_long_hexadecimal(word)
                || is_about_password && is_typed && mixes_letters_and_digits(word) && is_password(word, false)
        };
        let values = after.split(|byte| b" \t\"'`<>=:,;&%".contains(byte)).filter(is_secret);
        values.map(move |value| {
            value.as_ptr().addr() - text.as_ptr().addr()..value.as_ptr_range().end.addr() - text.as_ptr().addr()
        })
    })
}

/// A sentence has small words that wallets' word lists lack.
fn is_recovery_phrase(phrase: &[u8]) -> bool {
    let is_grammar =
        |word: &[u8]| is_among(&word.to_str_lossy(), "the and for are was with from not but has its ipsum");
    phrase.fields().count().is_multiple_of(3) && !phrase.fields().any(is_grammar)
}

/// With or without `0x`, and with or without the hyphens of a UUID.
fn is_long_hexadecimal(value: &[u8]) -> bool {
    let digits = value.strip_prefix(b"0x").unwrap_or(value);
    digits.len() >= 32
        && digits.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
        && mixes_letters_and_digits(digits)
}

/// Whether the file is a list of variables for a shell, one of which has a value that was not meant to be read.
pub(super) fn is_environment_file(text: &[u8]) -> bool {
    let lines = text.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    let is_name =
        |name: &[u8]| name.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_');
    let variables = lines.map(|line| {
        line.strip_prefix(b"export ").unwrap_or(line).split_once_str("=").filter(|(name, _)| is_name(name))
    });
    let is_opaque = |(name, value): (&[u8], &[u8])| {
        value.len() >= 12
            && mixes_letters_and_digits(value)
            && value.find_byteset(" /.").is_none()
            && !is_public(name)
            && !name.contains_str("COMMIT")
    };
    variables.collect::<Option<Vec<_>>>().is_some_and(|variables| variables.into_iter().any(is_opaque))
}

fn secret_of(setting: &Captures, text: &[u8], syntax: Syntax) -> Option<Range<usize>> {
    let bare =
        setting.name("bare").filter(|bare| !syntax.quotes_strings && bare.as_bytes().find_byteset("([").is_none());
    let found = ["below", "escaped", "double", "single"].iter().find_map(|quoting| setting.name(quoting)).or(bare)?;
    let (value, start) = (found.as_bytes(), setting.get_match().start());
    let is_loose = setting.name("loose").is_some();
    let is_about_a_secret = || {
        let name = text[start..found.start()].to_str_lossy();
        words(&name).skip(1).any(|word| is_among(word, ABOUT_SECRETS))
    };
    let is_secret = match (setting.name("password"), setting.name("token")) {
        _ if is_about_a_secret() && !is_random(value) && !setting[0].contains_str("value") => false,
        // A wallet's recovery phrase is a dozen words.
        (Some(word), _) if word.as_bytes().eq_ignore_ascii_case(b"mnemonic") => value.fields().count() >= 12,
        _ if value.contains(&b' ') && (is_loose || syntax.quotes_strings || !mixes_letters_and_digits(value)) => false,
        // "bypass" and "compass" are not about passwords.
        (Some(word), _)
            if word.as_bytes() == b"pass"
                && text[..start].last().is_some_and(u8::is_ascii_lowercase)
                && !text[..start].ends_with(b"require") =>
        {
            false
        }
        (Some(_), _) if is_loose => value.len() >= 8 && mixes_letters_and_digits(value) && is_password(value, false),
        (Some(_), _) => is_password(value, syntax.is_private),
        (_, Some(_)) if !is_loose && value.len() >= 12 && value.is_ascii() && !is_placeholder(value) => {
            mixes_letters_and_digits(value)
                || is_random(value)
                || !syntax.quotes_strings
                    && value.len() >= 16
                    && value.find_byteset("./").is_none()
                    && !is_capitalised(value)
        }
        (_, Some(_)) => is_random(value),
        _ => {
            let name = text[..start]
                .rsplit(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte))
                .next()
                .unwrap_or_default();
            let is_named = (!name.is_empty() || is_long_hexadecimal(value))
                && !is_loose
                && syntax.is_short
                && value.len() >= 16
                && mixes_letters_and_digits(value);
            (is_random(value) && syntax.is_short || is_named && syntax.is_private && !is_placeholder(value))
                && !is_public(name)
        }
    };
    is_secret.then(|| found.range())
}

/// With `takes_words`, a value of letters alone can be one.
fn is_password(value: &[u8], takes_words: bool) -> bool {
    let Some(text) = value.to_str().ok().filter(|text| text.is_ascii() && text.len() >= 6) else { return false };
    let is_usual = is_among(text.trim_end_matches(|it: char| it.is_ascii_digit()), USUAL_PASSWORDS);
    let is_words = text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.-/:".contains(&byte));
    let is_label = || {
        is_capitalised(value) || text.contains(['.', '/']) || text.len() < 20 && text.to_lowercase().contains("passw")
    };
    let is_version = text.bytes().all(|byte| byte.is_ascii_digit() || b"^~.".contains(&byte)) && text.contains('.');
    !is_usual
        && !words(text).all(|word| is_among(word, ALGORITHMS))
        && !is_version
        && !is_placeholder(value)
        && (!is_words || !is_label() && text.len() >= if takes_words { 8 } else { 16 })
}

fn is_capitalised(word: &[u8]) -> bool {
    word.split_first()
        .is_some_and(|(first, rest)| first.is_ascii_uppercase() && rest.iter().all(u8::is_ascii_lowercase))
}

/// A reference to a variable, a path, an address, or a request to fill something in.
fn is_placeholder(value: &[u8]) -> bool {
    let is_variable =
        value.strip_prefix(b"$").is_some_and(|name| !mixes_letters_and_digits(name) || name.contains(&b'_'));
    let starts = ["${", "$(", "{", "<", "%(", "%s", "#{", "/", "./", "../", "~/", "http:", "https:", "ENC[", "masked"];
    let lower = value.to_ascii_lowercase();
    !is_random(value)
        && (is_variable
            || starts.iter().any(|it| value.starts_with_str(it))
            || PLACEHOLDERS.iter().any(|it| lower.contains_str(it)))
}

fn is_public(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with(b"id") || PUBLIC_NAMES.iter().any(|word| name.contains_str(word))
}

pub(super) fn mixes_letters_and_digits(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic)
}

/// Whether it looks drawn at random from letters of both cases and digits. Words and hexadecimal hashes do not.
fn is_random(value: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let switches = value.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
    (20..=400).contains(&value.len())
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(byte))
        && [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit].iter().all(|is| value.iter().any(is))
        && switches * 5 >= value.len() * 2
}

/// Whether the whole file is a key, or a store of keys or passwords.
pub(super) fn is_key_store(path: &str, bytes: &[u8]) -> bool {
    const MAGIC: &[&[u8]] = &[
        b"\xfe\xed\xfe\xed",
        b"\xce\xce\xce\xce",
        b"\x03\xd9\xa2\x9a",
        b"# Netscape HTTP Cookie",
        b"(21:protected-private-key",
    ];
    // A private key or a PKCS #12 store opens with a version number, and a certificate does not.
    let is_der = matches!(
        bytes,
        [0x30, 0x82, _, _, 2, 1, 0 | 1 | 3, ..]
            | [0x30, 0x81, _, 2, 1, 0 | 1, ..]
            | [0x30, 0x2e..=0x7f, 2, 1, 0 | 1, ..]
    );
    let has_column = || {
        let header = bytes.lines().next().unwrap_or_default().to_str_lossy();
        let is_secret = |column: &str| words(column).any(|word| is_among(word, "password secret"));
        path.ends_with(".csv") && header.split(',').any(is_secret)
    };
    let token = bytes.trim_ascii();
    let is_one_token = || {
        let is_checksum = words(path).any(|word| {
            is_among(word, "id sha sha1 sha256 sha512 md5 hash sum stamp rev revision commit version etag")
        });
        let is_one_word =
            token.len() < 400 && token.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_.-".contains(byte));
        // Forty digits name a commit.
        let is_hexadecimal = is_long_hexadecimal(token) && token.len() != 40;
        is_one_word
            && !is_checksum
            && (token.split_str(".").any(is_random) || is_hexadecimal && is_among(file_kind::split(path).1, " txt"))
    };
    // Some wallets save a key pair as a JSON list of its 64 bytes.
    let is_byte_list =
        || token.len() < 400 && serde_json::from_slice::<Vec<u8>>(token).is_ok_and(|list| list.len() == 64);
    // "PRIVATE KEY" in base 64, at each of its three alignments.
    let is_encoded = || ["UFJJVkFURSBLRV", "BSSVZBVEUgS0VZ", "QUklWQVRFIEtFW"].iter().any(|it| bytes.contains_str(it));
    // Browsers, their extensions and their drivers all save cookies with these fields.
    let has_cookies = || {
        let has = |field: &str| bytes.contains_str(format!("\"{field}\":"));
        has("value") && has("domain") && (has("cookies") || has("httpOnly")) || has("localStorage") && has("origins")
    };
    MAGIC.iter().any(|magic| bytes.starts_with(magic))
        || has_cookies()
        || has_recovery_codes(path, bytes)
        || is_encoded()
        || is_byte_list()
        || is_der
        || has_column()
        || is_one_token()
}

/// Whether the file speaks of recovery codes, and lists some.
fn has_recovery_codes(path: &str, bytes: &[u8]) -> bool {
    let text = format!("{path}\n{}", bytes[..bytes.len().min(4096)].to_str_lossy());
    let has = |list| words(&text).any(|word| is_among(word, list));
    let is_code = |line: &&str| {
        let mut parts = line.split_whitespace();
        (8..50).contains(&line.len())
            && line.bytes().any(|byte| byte.is_ascii_digit())
            && parts.all(|part| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.*)".contains(&byte)))
    };
    has("recovery backup 2fa mfa emergency") && has("codes 2fa mfa") && text.lines().filter(is_code).count() >= 5
}

/// Whether every line is a setting that plainly holds no secret, as in a template. Anything unknown may be one.
pub(super) fn has_no_values(text: &[u8]) -> bool {
    let is_reference = |value: &str| {
        let has_literal = value.contains('"') && ["b64enc", "default", "quote"].iter().any(|it| value.contains(it));
        value.starts_with("{{") && value.ends_with("}}") && !has_literal
            || value.starts_with("${") && value.ends_with('}') && !value.contains([':', '-'])
    };
    let is_plain = |line: &str| match line.split_once('=').or_else(|| line.split_once(':')) {
        _ if line.is_empty() || line == "---" || is_reference(line) => true,
        None => line.starts_with(['#', ';']) && !line.contains(|it: char| it.is_ascii_digit()),
        Some((name, value)) => {
            let value = value.trim().trim_matches(['"', '\'']);
            let is_address = name.ends_with("registry") && !value.contains(|it: char| it == '@' || it.is_ascii_digit());
            is_among(name.trim(), "apiVersion kind name namespace type loglevel node-linker save-prefix")
                || !mixes_letters_and_digits(name.as_bytes())
                    && (line.ends_with(':') || is_among(value, "true false") || is_reference(value) || is_address)
        }
    };
    text.to_str().is_ok_and(|text| !text.trim().is_empty() && text.lines().map(str::trim).all(is_plain))
}

/// The text in a binary file, a run of printable bytes to a line. This also reads UTF-16, where it holds ASCII.
pub(super) fn strings(bytes: &[u8]) -> Vec<u8> {
    let is_wide = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    let kept = bytes.iter().filter(|byte| !is_wide || **byte != 0);
    let runs: Vec<u8> = kept.map(|byte| if byte.is_ascii_graphic() || *byte == b' ' { *byte } else { b'\n' }).collect();
    bstr::join("\n", runs.lines().filter(|run| run.len() >= 8))
}
