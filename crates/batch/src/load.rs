//! Reads instances from JSONL, JSON or Parquet. A bad record is reported by its place and the rest are kept.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::Type;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::instance::{self, Instance};
use crate::{dataset, input};

/// Training sets with long lists of tests come to some gigabytes, and are published as Parquet.
const LARGEST_TEXT: u64 = 2 << 30;

/// What a source of instances holds.
#[derive(Default)]
pub struct Loaded {
    /// In the source's order.
    pub instances: Vec<Instance>,
    /// The records that were skipped.
    pub malformed: Vec<Malformed>,
    ids: HashSet<String>,
}

/// A record that is no instance.
#[derive(Clone, Serialize, Deserialize)]
pub struct Malformed {
    /// Such as `tasks.jsonl, line 7`.
    pub place: String,
    /// What is wrong with it.
    pub problem: String,
}

/// Loads `source`: a file, or else the name of a data set on the Hugging Face hub.
pub fn load(source: &Path, split: &str) -> Result<Loaded> {
    let mut loaded = Loaded::default();
    let name = source.to_string_lossy();
    if !source.exists() && dataset::is_dataset_name(&name) {
        for (file_name, file) in dataset::download(&name, split)? {
            loaded.read(file, &file_name, &std::env::current_dir()?)?;
        }
    } else {
        ensure!(!source.is_dir(), "{name} is a directory: name a JSONL, JSON or Parquet file in it");
        let file = File::open(source).with_context(|| format!("cannot open the instances file {name}"))?;
        loaded.read(file, &name, std::path::absolute(source)?.parent().unwrap_or(Path::new("/")))?;
    }
    Ok(loaded)
}

impl Loaded {
    /// Tells formats apart by their content: people save JSONL as `.json`, and the reverse.
    fn read(&mut self, file: File, name: &str, directory: &Path) -> Result<()> {
        let mut add = |place: String, record: Result<Value>| self.add(format!("{name}, {place}"), record, directory);
        let mut reader = BufReader::new(file);
        let read = match reader.fill_buf()? {
            [b'P', b'A', b'R', b'1', ..] => read_parquet(reader.into_inner(), &mut add),
            _ => read_text(reader, &mut add),
        };
        read.with_context(|| format!("cannot read instances from {name}"))
    }

    fn add(&mut self, place: String, record: Result<Value>, directory: &Path) {
        let problem = match record.and_then(|record| Instance::from_record(&record, directory)) {
            Ok(instance) if self.ids.insert(instance.instance_id.clone()) => return self.instances.push(instance),
            Ok(instance) => format!("`instance_id` {} was already used", instance.instance_id),
            Err(error) => format!("{error:#}"),
        };
        self.malformed.push(Malformed { place, problem });
    }
}

/// Reads only the columns that make an instance, so the answers are not even decoded.
fn read_parquet(mut file: File, add: &mut impl FnMut(String, Result<Value>)) -> Result<()> {
    file.rewind()?;
    let reader = SerializedFileReader::new(file)?;
    let mut chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    ensure!(
        chunks.all(|chunk| matches!(chunk.compression(), Compression::SNAPPY | Compression::UNCOMPRESSED)),
        "its compression is not Snappy: save it again with `compression=\"snappy\"`, or as JSONL"
    );
    let schema = reader.metadata().file_metadata().schema();
    let columns = schema.get_fields().iter().filter(|column| instance::reads_field(column.name()));
    let wanted = Type::group_type_builder(schema.name()).with_fields(columns.cloned().collect()).build()?;
    let marks: Vec<_> = schema.get_fields().iter().map(|it| it.name()).filter(|name| instance::is_mark(name)).collect();
    for (index, row) in reader.get_row_iter(Some(wanted))?.enumerate() {
        let mut record = row?.to_json_value();
        marks.iter().for_each(|&name| record[name] = true.into());
        add(format!("row {}", index + 1), Ok(record));
    }
    Ok(())
}

fn read_text(reader: BufReader<File>, add: &mut impl FnMut(String, Result<Value>)) -> Result<()> {
    let bytes = input::unpacked(reader, LARGEST_TEXT)?;
    input::json_records(&bytes, |line, record| add(format!("line {line}"), record))
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = r#"{"instance_id": "a", "problem_statement": "first", "patch": "CANARY"}"#;
    const B: &str = r#"{"instance_id": "b", "problem_statement": "second", "FAIL_TO_PASS": ["CANARY"]}"#;

    fn load_bytes(bytes: impl AsRef<[u8]>) -> Result<Loaded> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        load(file.path(), "test")
    }

    fn ids(loaded: &Loaded) -> Vec<&str> {
        loaded.instances.iter().map(|instance| instance.instance_id.as_str()).collect()
    }

    fn lines(loaded: &Loaded) -> Vec<&str> {
        loaded.malformed.iter().map(|bad| bad.place.rsplit(' ').next().unwrap()).collect()
    }

    #[test]
    fn every_layout_gives_the_same_instances_without_answers() {
        let keyed = format!(r#"{{"z": {A}, "b": {{"problem_statement": "second"}}}}"#);
        let layouts = [
            format!("{A}\n{B}"),
            format!("\u{feff}{A}\r\n\r\n{B}\r\n"),
            format!("\u{feff}{A}\n \t\n\u{feff}{B}\n\n"),
            format!("{A}\r{B}\r"),
            format!("{A}\n{B}").replace(", ", ",\n  "),
            format!("{A}\n{B}").replace("instance_id\": \"", "Instance_ID\": \" "),
            format!("[\n{A},\n{B}]"),
            format!("[{A}]\n[{B}]"),
            keyed,
        ];
        for text in layouts {
            let loaded = load_bytes(&text).unwrap();
            assert_eq!((ids(&loaded), lines(&loaded)), (vec!["a", "b"], vec![]), "{text}");
            assert!(!serde_json::to_string(&loaded.instances).unwrap().contains("CANARY"));
        }
        assert_eq!(ids(&load_bytes(A).unwrap()), ["a"]);
    }

    #[test]
    fn malformed_records_are_reported_by_line_and_the_rest_load() {
        let loaded = load_bytes(format!("{{torn\n{A}\n\n{{\"instance_id\": \"c\"}}\n{A}\n7\n{B}\n")).unwrap();
        assert_eq!((ids(&loaded), lines(&loaded)), (vec!["a", "b"], vec!["1", "4", "5", "6"]));
        let loaded = load_bytes(format!("[\n{A},\nnull,\n{B}\n]")).unwrap();
        assert_eq!((ids(&loaded), lines(&loaded)), (vec!["a", "b"], vec!["3"]));
    }

    #[test]
    fn utf16_is_read_and_a_line_in_another_encoding_is_reported_alone() {
        let utf16: Vec<_> = format!("\u{feff}{A}\r\n{B}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(ids(&load_bytes(utf16).unwrap()), ["a", "b"]);
        let latin = b"{\"instance_id\": \"c\", \"problem_statement\": \"caf\xe9\"}";
        let loaded = load_bytes([A.as_bytes(), latin, B.as_bytes()].join(&b'\n')).unwrap();
        assert_eq!((ids(&loaded), lines(&loaded)), (vec!["a", "b"], vec!["2"]));
        assert!(loaded.malformed[0].problem.starts_with("it is not UTF-8"));
    }

    #[test]
    fn a_torn_document_is_one_error_that_names_its_line() {
        let error = load_bytes(format!("[\n{A},\n{{")).err().unwrap();
        assert!(format!("{error:#}").contains("line 3"), "{error:#}");
    }

    #[test]
    fn damaged_input_never_panics() {
        let mut random = fastrand::Rng::with_seed(8);
        for round in 0..400 {
            let mut bytes = if round % 2 == 0 { format!("[{A},\n{B}]") } else { format!("{A}\n{B}") }.into_bytes();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                bytes[at] = *random.choice(b"{}[]\",:\n\\\xff 0").unwrap();
            }
            assert!(load_bytes(&bytes).map_or(true, |loaded| loaded.instances.len() <= 2));
        }
    }
}
