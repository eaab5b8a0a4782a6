//! Reads the files that users bring: as bytes, as text, and as JSON records.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use serde_json::Value;
use serde_json::value::RawValue;

/// The advice for a file that cannot be decoded.
pub const SAVE_AS_TEXT: &str = "Save it as plain text in UTF-8";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// The bytes of a file, or of standard input for `-`, unpacked if they are gzipped.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        unpacked(BufReader::new(source), limit)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn unpacked(mut source: impl BufRead, limit: u64) -> Result<Vec<u8>> {
    let is_gzipped = source.fill_buf()?.starts_with(GZIP_MAGIC);
    let source: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    let size = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
    ensure!(bytes.len() as u64 <= limit, "it is larger than the limit of {size}. Cut it down");
    Ok(bytes)
}

/// Text in the encoding that its byte-order mark names, or else in `unmarked`. No character is lost without a word.
pub fn decode<'a>(bytes: &'a [u8], unmarked: &'static Encoding) -> Result<Cow<'a, str>> {
    let (text, encoding, has_errors) = unmarked.decode(bytes);
    ensure!(!text.contains('\0'), "it is not text, or is UTF-32 or unmarked UTF-16. {SAVE_AS_TEXT}");
    if has_errors {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
        let place = if text.contains('\n') { format!("line {line}") } else { "it".into() };
        bail!("{place} is not {}. {SAVE_AS_TEXT}", encoding.name());
    }
    Ok(text)
}

/// Hands `add` each record of a JSON or JSON Lines file, with its line. A bad line spoils only its own record.
pub fn json_records(bytes: &[u8], mut add: impl FnMut(usize, Result<Value>)) -> Result<()> {
    let decoded = decode(bytes, UTF_8);
    let text = decoded.as_deref().map_or(bytes, str::as_bytes);
    let error = match serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<Vec<&RawValue>, _>>() {
        Ok(documents) => return split_documents(text, &documents, add),
        Err(error) => error,
    };
    // Files that were joined with `cat` have marks in the middle too, so each line is decoded by itself.
    let lines = text.split(|&byte| byte == b'\n').map(|line| decode(line, UTF_8)).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty())).peekable();
    // A bracket alone on the first line opens one document, whose lines would each be reported as malformed.
    if lines.peek().is_some_and(|(line, _)| line.as_ref().is_ok_and(|line| matches!(line.trim(), "{" | "["))) {
        decode(bytes, UTF_8)?;
        return Err(error).context("it is not valid JSON");
    }
    lines.for_each(|(line, number)| add(number, line.and_then(|line| parse(&line))));
    Ok(())
}

/// The parser's own place would count from the start of the record, and contradict the line that is reported.
fn parse(record: &str) -> Result<Value> {
    serde_json::from_str(record.trim()).map_err(|error| {
        let complaint = error.to_string();
        anyhow!("not valid JSON: {}", complaint.rsplit_once(" at line ").map_or(&*complaint, |(cause, _)| cause))
    })
}

/// Records or lists of them, one after another however they are laid out, or one object of records keyed by id.
fn split_documents(text: &[u8], documents: &[&RawValue], mut add: impl FnMut(usize, Result<Value>)) -> Result<()> {
    let mut records: Vec<(Option<String>, &RawValue)> = Vec::new();
    for &document in documents {
        let keyed = (documents.len() == 1).then(|| serde_json::from_str::<BTreeMap<String, &RawValue>>(document.get()));
        match keyed {
            Some(Ok(keyed)) if keyed.values().all(|value| value.get().starts_with('{')) => {
                records.extend(keyed.into_iter().map(|(id, record)| (Some(id), record)));
            }
            _ if document.get().starts_with('[') => {
                let list: Vec<&RawValue> = serde_json::from_str(document.get())?;
                records.extend(list.into_iter().map(|record| (None, record)));
            }
            _ => records.push((None, document)),
        }
    }
    // Raw values borrow from the text, so their addresses give their order and their lines.
    records.sort_by_key(|(_, record)| record.get().as_ptr());
    let (mut line, mut counted) = (1, 0);
    for (id, record) in records {
        let offset = record.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..offset].iter().filter(|&&byte| byte == b'\n').count();
        counted = offset;
        let mut value = parse(record.get());
        if let (Some(id), Ok(Value::Object(fields))) = (id, &mut value) {
            fields.entry("instance_id").or_insert(id.into());
        }
        add(line, value);
    }
    Ok(())
}
