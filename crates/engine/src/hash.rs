//! Hashes and random numbers that are the same in every process and release, so that a resumed run repeats them.

use std::hash::{Hash, Hasher};

use fastrand::Rng;

struct Blake3(blake3::Hasher);

impl Hasher for Blake3 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let mut bytes = [0; 8];
        self.0.finalize_xof().fill(&mut bytes);
        u64::from_le_bytes(bytes)
    }
}

/// A short hash of a value.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = Blake3(blake3::Hasher::new());
    value.hash(&mut hasher);
    hasher.finish()
}

/// A generator for one purpose. It holds no state between uses, so a resumed run draws the same numbers.
pub fn generator(seed: u64, purpose: &str) -> Rng {
    let mut hasher = Blake3(blake3::Hasher::new());
    hasher.0.update(&seed.to_le_bytes()).update(purpose.as_bytes());
    Rng::with_seed(hasher.finish())
}
