//! Takes the bytes that a program sends to the gateway and gives its requests, and writes the replies.
//!
//! Each connection carries one request.

use std::collections::HashMap;

use httparse::Status;
use serde_json::json;

/// For all the requests that have not arrived whole. Providers take less than this.
const MOST_BYTES: usize = 128 << 20;
const MOST_HEADERS: usize = 128;
const MALFORMED: &str = "the request is not HTTP/1.1";
/// Ends a reply that was sent in pieces.
pub const END: &[u8] = b"0\r\n\r\n";

pub struct Incoming {
    pub method: String,
    /// The path with its query.
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn carries(&self, key: &str) -> bool {
        self.target.contains(key) || self.headers.iter().any(|(_, value)| value.contains(key))
    }
}

/// What has arrived so far on each connection.
#[derive(Default)]
pub struct Connections(HashMap<u64, Vec<u8>>);

impl Connections {
    /// Gives the request once it is whole.
    pub fn add(&mut self, connection: u64, bytes: Vec<u8>) -> Result<Option<Incoming>, &'static str> {
        let is_too_much = self.0.values().map(Vec::len).sum::<usize>() + bytes.len() > MOST_BYTES;
        let received = self.0.entry(connection).or_default();
        received.extend(bytes);
        let parsed = if is_too_much { Err("the request is larger than 128 MiB") } else { parse(received) };
        if !matches!(parsed, Ok(None)) {
            self.forget(connection);
        }
        parsed
    }

    pub fn forget(&mut self, connection: u64) {
        self.0.remove(&connection);
    }
}

fn parse(received: &[u8]) -> Result<Option<Incoming>, &'static str> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let Status::Complete(length) = head.parse(received).map_err(|_| MALFORMED)? else { return Ok(None) };
    let owned = |it: &httparse::Header| (it.name.to_ascii_lowercase(), String::from_utf8_lossy(it.value).into_owned());
    let incoming = Incoming {
        method: head.method.unwrap_or_default().to_owned(),
        target: head.path.unwrap_or_default().to_owned(),
        headers: head.headers.iter().map(owned).collect(),
        body: Vec::new(),
    };
    let rest = &received[length..];
    let body = if incoming.header("transfer-encoding").is_some() {
        join_chunks(rest)?
    } else {
        let length = incoming.header("content-length").map_or(Ok(0), str::parse).map_err(|_| MALFORMED)?;
        rest.get(..length).map(<[u8]>::to_vec)
    };
    Ok(body.map(|body| Incoming { body, ..incoming }))
}

fn join_chunks(mut rest: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
    let mut chunks = Vec::new();
    while let Status::Complete((start, size)) = httparse::parse_chunk_size(rest).map_err(|_| MALFORMED)? {
        let Some((chunk, [_, _, after @ ..])) = rest[start..].split_at_checked(size as usize) else { break };
        if chunk.is_empty() {
            return Ok(Some(chunks.concat()));
        }
        chunks.push(chunk);
        rest = after;
    }
    Ok(None)
}

/// One piece of a model's reply.
pub fn piece(bytes: &[u8], is_first: bool) -> Vec<u8> {
    let is_json = matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'['));
    let kind = if is_json { "application/json" } else { "text/event-stream" };
    let head =
        format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n");
    let size = format!("{:x}\r\n", bytes.len());
    [if is_first { head.as_bytes() } else { b"" }, size.as_bytes(), bytes, b"\r\n"].concat()
}

/// An error in a shape that the SDKs of all four dialects read, and do not retry.
pub fn error(status: u16, code: Option<&str>, message: &str) -> Vec<u8> {
    let error = json!({"type": "invalid_request_error", "code": code, "message": message});
    let body = json!({"type": "error", "error": error}).to_string();
    let headers = "content-type: application/json\r\nx-should-retry: false\r\nconnection: close";
    format!("HTTP/1.1 {status} Refused\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_given_when_its_last_byte_has_come() {
        for ending in
            ["Content-Length: 5\r\n\r\nhello", "Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"]
        {
            let (mut connections, sent) = (Connections::default(), format!("POST /v1/messages HTTP/1.1\r\n{ending}"));
            let mut given: Vec<_> = sent.bytes().map(|byte| connections.add(1, vec![byte]).unwrap()).collect();
            assert_eq!(given.pop().flatten().unwrap().body, b"hello");
            assert!(given.iter().all(Option::is_none));
        }
        assert!(Connections::default().add(1, b"\x16\x03\x01".to_vec()).is_err());
    }
}
