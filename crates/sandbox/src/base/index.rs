//! Takes a git index, versions 2 to 4 as gitformat-index(5) lays them out, and gives its entries.

const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u16 = 0x4000;
const SKIP_WORKTREE_FLAG: u8 = 0x40;

pub(super) struct Entry {
    pub path: Vec<u8>,
    id: [u8; 32],
    /// The size and the time that the file had when git last found it unchanged.
    pub size: u32,
    pub modified: i128,
    /// It is left out of the working tree on purpose.
    pub is_sparse: bool,
}

impl Entry {
    pub fn has_id(&self, hexadecimal: &str) -> bool {
        const DIGITS: &[u8] = b"0123456789abcdef";
        let is_byte =
            |(pair, byte): (&[u8], &u8)| pair == [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]];
        hexadecimal.as_bytes().chunks(2).zip(&self.id).all(is_byte)
    }
}

/// Stops quietly where the file is damaged. A file with no entry is then read, and taken for untracked.
pub(super) fn entries(index: &[u8], hash_bytes: usize) -> Vec<Entry> {
    let mut entries = Vec::new();
    read(index, hash_bytes, &mut entries);
    entries
}

fn read(index: &[u8], hash_bytes: usize, entries: &mut Vec<Entry>) -> Option<()> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut entry) = rest.split_first_chunk()?;
    for _ in 0..u32::from_be_bytes(*count) {
        let (flags, mut rest) = entry.get(STAT_BYTES + hash_bytes..)?.split_first_chunk()?;
        let mut is_sparse = false;
        if u16::from_be_bytes(*flags) & EXTENDED_FLAG != 0 {
            is_sparse = rest.first()? & SKIP_WORKTREE_FLAG != 0;
            rest = rest.get(2..)?;
        }
        let is_compressed = u32::from_be_bytes(*version) == 4;
        let mut path = Vec::new();
        if is_compressed {
            let previous = entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend_from_slice(&previous[..previous.len().checked_sub(varint(&mut rest)?)?]);
        }
        let length = rest.iter().position(|byte| *byte == 0)?;
        path.extend_from_slice(&rest[..length]);
        let number = |at: usize| entry[at..].first_chunk().copied().map(u32::from_be_bytes);
        let mut id = [0; 32];
        id[..hash_bytes].copy_from_slice(&entry[STAT_BYTES..][..hash_bytes]);
        let modified = crate::clock::nanoseconds(number(8)?, number(12)?);
        entries.push(Entry { path, id, size: number(36)?, modified, is_sparse });
        let used = entry.len() - rest.len() + length + 1;
        entry = entry.get(if is_compressed { used } else { used.next_multiple_of(8) }..)?;
    }
    Some(())
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use offshoot_testkit::Repo;

    #[test]
    fn reads_every_version_and_survives_damage() {
        let long = format!("deep/{}/file", "d".repeat(200));
        let repo = Repo::with_files(&[("a.txt", ""), (&long, ""), ("deep/é b", "")]);
        repo.write("planned", "");
        repo.git(&["add", "--intent-to-add", "planned"]);
        let mut random = fastrand::Rng::with_seed(3);
        for version in ["3", "4"] {
            repo.git(&["update-index", "--index-version", version]);
            let index = std::fs::read(repo.path().join(".git/index")).unwrap();
            let expected = ["a.txt", &long, "deep/é b", "planned"].map(str::as_bytes);
            assert_eq!(Vec::from_iter(super::entries(&index, 20).into_iter().map(|entry| entry.path)), expected);
            for _ in 0..2000 {
                let mut damaged = index[..random.usize(1..=index.len())].to_vec();
                let place = random.usize(..damaged.len());
                damaged[place] = random.u8(..);
                assert!(super::entries(&damaged, 20).len() <= damaged.len() / 62);
            }
        }
    }
}
