//! Sends values between the main process and its subprocesses: a length, then that many bytes of postcard.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn send(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    output.write_all(&frame)
}

pub(crate) fn receive<T: DeserializeOwned>(input: impl Read) -> io::Result<T> {
    postcard::from_bytes(&receive_bytes(input)?).map_err(io::Error::other)
}

pub(crate) fn receive_bytes(mut input: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    let mut frame = Vec::with_capacity(length.min(1 << 16) as usize);
    input.take(length.into()).read_to_end(&mut frame)?;
    Ok(frame)
}

/// Stdin and stdout, unbuffered, so that polling the descriptor tells the truth.
pub(crate) fn pipes() -> io::Result<(File, File)> {
    Ok((io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into()))
}
