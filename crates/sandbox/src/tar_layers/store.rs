//! Saves the layers that a server sends, and lists those of a checkpoint. Each file is a line that names its parent,
//! then the archive.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};
use crate::{SandboxError, files};

#[derive(Clone)]
pub(crate) struct LayerStore {
    directory: PathBuf,
    max_layer_bytes: u64,
}

/// A stored archive: its file, and where in the file it lies.
pub(crate) struct Layer {
    path: PathBuf,
    start: u64,
    pub size: u64,
}

impl LayerStore {
    pub fn new(sandbox_directory: &Path, max_layer_bytes: u64) -> Self {
        Self { directory: sandbox_directory.join("archives"), max_layer_bytes }
    }

    pub fn is_intact(&self, state: &str) -> bool {
        self.layers(&Some(state.to_owned())).is_ok()
    }

    /// Oldest first.
    pub(crate) fn layers(&self, state: &Option<String>) -> Result<Vec<Layer>> {
        let (mut layers, mut name) = (Vec::new(), state.clone().unwrap_or_default());
        while !name.is_empty() {
            let path = self.directory.join(&name);
            let file = File::open(&path).at("read the checkpoint", &path)?;
            let length = file.metadata().at("read the checkpoint", &path)?.len();
            // The name ends in the length, so a file that a power cut left short is noticed without syncing each step.
            if !name.ends_with(&format!("-{length}")) {
                return Err(SandboxError::failure(format!("the checkpoint {} is damaged", path.display())));
            }
            name.clear();
            let start = BufReader::with_capacity(64, file).read_line(&mut name).at("read", &path)? as u64;
            name.pop();
            layers.push(Layer { path, start, size: length - start });
        }
        layers.reverse();
        Ok(layers)
    }

    /// Stores the chunks that a server sends, and returns the new state.
    pub(crate) fn save(&self, parent: &Option<String>, mut chunks: impl Read) -> Result<String> {
        let action = "store a checkpoint";
        let lost = |_| SandboxError::lost("the sandbox ended while its checkpoint was being saved");
        let mut file = tempfile::NamedTempFile::new_in(files::private_directory(&self.directory)?).doing(action)?;
        let mut chunk = format!("{}\n", parent.as_deref().unwrap_or_default()).into_bytes();
        let mut total = 0;
        while !chunk.is_empty() {
            total += chunk.len() as u64;
            if total > self.max_layer_bytes {
                let megabytes = self.max_layer_bytes >> 20;
                return Err(SandboxError::lost(format!("one step wrote more than the limit of {megabytes} MB")));
            }
            file.write_all(&chunk).doing(action)?;
            let mut length = [0; 4];
            chunks.read_exact(&mut length).map_err(lost)?;
            chunk.resize(u32::from_le_bytes(length).min(1 << 20) as usize, 0);
            chunks.read_exact(&mut chunk).map_err(lost)?;
        }
        let name = format!("{}-{total}", files::unique_name());
        file.persist(self.directory.join(&name)).doing(action)?;
        Ok(name)
    }
}

impl Layer {
    pub fn send(&self, mut output: impl Write) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.start))?;
        io::copy(&mut file, &mut output).map(drop)
    }
}
