//! A port on the sandbox's loopback, whose traffic travels to the main process over the server's own pipes.
//!
//! So it works alike in every backend, and the sandbox needs no network and no socket of the host.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::protocol::Activity;

/// A peer that stops reading must not hold up the server.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_CONNECTIONS: usize = 64;
const READ_BYTES: u64 = 1 << 20;

pub(super) struct Port {
    listener: TcpListener,
    connections: BTreeMap<u64, TcpStream>,
    accepted: u64,
}

impl Port {
    pub fn open() -> io::Result<Port> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        Ok(Port { listener, connections: BTreeMap::new(), accepted: 0 })
    }

    pub fn number(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    /// One of these can be read when [`Port::receive`] has something to do.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.connections.values().map(AsFd::as_fd).chain([self.listener.as_fd()])
    }

    /// What has arrived on the oldest connection that has news. It does not wait.
    pub fn receive(&mut self) -> Option<Activity> {
        while let Ok((stream, _)) = self.listener.accept() {
            let prepared = stream.set_nodelay(true).and(stream.set_write_timeout(Some(WRITE_TIMEOUT)));
            if prepared.is_ok() && self.connections.len() < MOST_CONNECTIONS {
                self.accepted += 1;
                self.connections.insert(self.accepted, stream);
            }
        }
        let (connection, bytes) = self.connections.iter().find_map(|(id, stream)| Some((*id, available(stream)?)))?;
        if bytes.is_empty() {
            self.connections.remove(&connection);
            return Some(Activity::Closed { connection });
        }
        Some(Activity::Received { connection, bytes })
    }

    /// A peer that has gone is no error: the program may give up on a request.
    pub fn send(&mut self, connection: u64, bytes: &[u8], close: bool) {
        let is_sent = self.connections.get_mut(&connection).is_some_and(|stream| stream.write_all(bytes).is_ok());
        if close || !is_sent {
            self.connections.remove(&connection);
        }
    }
}

/// `None` if nothing has arrived, and no bytes if the peer has closed the connection.
fn available(stream: &TcpStream) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = stream.set_nonblocking(true).and_then(|()| stream.take(READ_BYTES).read_to_end(&mut bytes));
    let _ = stream.set_nonblocking(false);
    let is_quiet = bytes.is_empty() && read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    (!is_quiet).then_some(bytes)
}
