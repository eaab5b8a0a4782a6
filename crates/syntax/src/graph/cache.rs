//! Indexes on disk, one file each, named by a hash of everything that they depend on.

use std::path::Path;
use std::{fs, io};

use super::index::{self, Index};
use crate::grammar::Grammar;

/// Change this when the same source, grammar and query would give another index.
const FORMAT: &str = "3";

pub(super) fn get_or_build(directory: &Path, language: Grammar, source: &[u8]) -> Index {
    let mut key = blake3::Hasher::new();
    key.update(format!("{FORMAT} {} {language:?}", env!("CARGO_PKG_VERSION")).as_bytes());
    key.update(index::query_source(language).as_bytes()).update(source);
    let path = directory.join(&key.finalize().to_hex()[..32]);
    load(&path).unwrap_or_else(|| {
        // A parse that ran out of time on a busy machine may succeed later, so nothing is stored for it.
        let Some(index) = Index::build(language, source) else { return Index::default() };
        // A full or read-only disk costs only a parse next time.
        let _ = store(&path, &index);
        index
    })
}

fn store(path: &Path, index: &Index) -> io::Result<()> {
    let mut bytes = postcard::to_stdvec(index).map_err(io::Error::other)?;
    bytes.extend(*blake3::hash(&bytes).as_bytes());
    fs::write(path, &bytes)
        .or_else(|_| fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, bytes)))
}

/// The checksum makes an entry that is half written, by a crash or by another process, a miss.
fn load(path: &Path) -> Option<Index> {
    let bytes = fs::read(path).ok()?;
    let (content, checksum) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>()?;
    (blake3::hash(content) == *checksum).then(|| postcard::from_bytes(content).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grammar::MAX_SOURCE_BYTES;

    #[test]
    fn a_parse_that_gave_up_is_not_stored() {
        let directory = tempfile::tempdir().unwrap();
        let entries_after = |source: &[u8]| {
            get_or_build(directory.path(), Grammar::Python, source);
            directory.path().read_dir().unwrap().count()
        };
        assert_eq!(entries_after(&vec![b'\n'; MAX_SOURCE_BYTES + 1]), 0);
        assert_eq!(entries_after(b"\n"), 1);
    }
}
