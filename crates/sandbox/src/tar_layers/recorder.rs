//! Runs in the sandbox: unpacks the layers that it starts from, and gives the paths and layers of what changes later.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use super::layer;
use super::watcher::{Delta, TreeWatcher};
use crate::error::{Context, Result};
use crate::messages;
use crate::names;

const CHUNK_BYTES: usize = 1 << 16;

pub(crate) struct Recorder {
    top: PathBuf,
    tree: TreeWatcher,
    unsaved: Delta,
    touched: BTreeSet<PathBuf>,
}

impl Recorder {
    /// Records changes under `top`. `restored` is what the layers changed before that.
    pub fn start(top: &Path, skipped: Vec<PathBuf>, restored: Vec<PathBuf>) -> Self {
        let tree = TreeWatcher::start(top, skipped);
        Self { top: top.to_owned(), tree, unsaved: Delta::default(), touched: restored.into_iter().collect() }
    }

    /// The paths under `root` that changed since the last call.
    pub fn touched(&mut self, root: &Path) -> Vec<String> {
        self.catch_up();
        let relative = |path: PathBuf| match path.strip_prefix(root) {
            Ok(inside) => Some(names::from_path(inside)),
            Err(_) => root.starts_with(&path).then(String::new),
        };
        std::mem::take(&mut self.touched).into_iter().filter_map(relative).collect()
    }

    /// Says whether anything changed since the last layer. If so, sends a new one in chunks, then an empty chunk.
    pub fn send_layer(&mut self, output: &File) -> io::Result<()> {
        self.catch_up();
        let delta = std::mem::take(&mut self.unsaved);
        messages::send(output, &Result::<bool>::Ok(!delta.is_empty()))?;
        if delta.is_empty() {
            return Ok(());
        }
        let mut chunks = BufWriter::with_capacity(CHUNK_BYTES, Chunks(output));
        layer::pack(&self.top, &delta, &mut chunks)?;
        chunks.flush()?;
        Chunks(output).write(&[]).map(drop)
    }

    fn catch_up(&mut self) {
        let delta = self.tree.take();
        self.touched.extend(replaced_paths(&delta));
        self.unsaved.extend(delta);
    }
}

/// Leaves out directories that only gained or lost an entry, since a directory stands for everything under it.
fn replaced_paths(delta: &Delta) -> impl Iterator<Item = PathBuf> {
    let files = delta.written.iter().filter(|path| !path.symlink_metadata().is_ok_and(|found| found.is_dir()));
    delta.removed.iter().chain(files).cloned()
}

struct Chunks<'a>(&'a File);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0.write_all(&[&(chunk.len() as u32).to_le_bytes(), chunk].concat())?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Applies under `top` the layers that the main process sends, and returns the paths that they replaced.
pub(crate) fn receive_layers(input: &File, top: &Path) -> Result<Vec<PathBuf>> {
    let receive = || {
        let mut replaced = Vec::new();
        for size in messages::receive::<Vec<u64>>(input)? {
            let mut archive = BufReader::with_capacity(CHUNK_BYTES, input.take(size));
            replaced.extend(replaced_paths(&layer::unpack(top, &mut archive)?));
            io::copy(&mut archive, &mut io::sink())?;
        }
        io::Result::Ok(replaced)
    };
    receive().doing("restore a checkpoint")
}
