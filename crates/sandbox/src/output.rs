//! Collects a command's output, of any length, into a bounded result.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// What a command printed, and how it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Stdout and stderr together. If they were too long: the head, a note of what was dropped, and the tail.
    pub text: Vec<u8>,
    /// How it ended.
    pub exit: Exit,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// The shell's status, or 128 plus the signal that killed it.
    Code(i32),
    /// It was killed at its time limit.
    TimedOut,
}

impl Output {
    /// Appends a line from the sandbox itself.
    pub(crate) fn note(&mut self, note: &str) {
        if self.text.last().is_some_and(|last| *last != b'\n') {
            self.text.push(b'\n');
        }
        self.text.extend_from_slice(format!("[sandbox: {note}]\n").as_bytes());
    }
}

/// Keeps the first and last bytes of a stream of any length.
pub(crate) struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    limit: usize,
    total: u64,
}

impl HeadAndTail {
    /// Room for the note about dropped bytes, so that the whole stays within the limit.
    const NOTE_ROOM: usize = 64;

    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), limit, total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.limit / 2 - self.head.len()));
        self.head.extend_from_slice(head);
        let room = self.limit - self.limit / 2;
        let rest = &rest[rest.len().saturating_sub(room)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(room));
        self.tail.extend(rest);
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.total > self.limit as u64 {
            self.head.truncate(self.head.len().saturating_sub(Self::NOTE_ROOM));
            // Neither end may hold part of a character.
            let partial = self.head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            self.head.truncate(self.head.len() - partial);
            self.tail.drain(..self.tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count());
            let dropped = self.total - (self.head.len() + self.tail.len()) as u64;
            self.head.extend_from_slice(format!("\n[... {dropped} bytes of output dropped ...]\n").as_bytes());
        }
        self.head.extend(self.tail);
        self.head
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_between_characters() {
        for limit in 400..412 {
            let mut buffer = HeadAndTail::new(limit);
            buffer.push("漢字😀".repeat(200).as_bytes());
            assert!(String::from_utf8(buffer.finish()).is_ok(), "{limit}");
        }
    }

    #[test]
    fn keeps_both_ends_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let stream: Vec<u8> = (0..random.usize(..900)).map(|_| random.u8(..)).collect();
            let mut buffer = HeadAndTail::new(400);
            stream.chunks(random.usize(1..500)).for_each(|chunk| buffer.push(chunk));
            let kept = buffer.finish();
            if stream.len() <= 400 {
                assert_eq!(kept, stream);
            } else {
                assert!(kept.len() <= 400);
                assert!(kept.starts_with(&stream[..133]) && kept.ends_with(&stream[stream.len() - 197..]));
            }
        }
    }
}
