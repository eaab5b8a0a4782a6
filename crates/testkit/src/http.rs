//! A small HTTP/1.1 server on loopback that can also misbehave: stall, trickle or hang up in mid-reply.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// Its place in the order of arrival, from 0.
    pub index: usize,
    /// Such as `POST`.
    pub method: String,
    /// The path with its query.
    pub path: String,
    /// Names and values, in the order sent.
    pub headers: Vec<(String, String)>,
    /// As it was sent.
    pub body: Vec<u8>,
    /// When its last byte arrived.
    pub received: Instant,
    /// When its reply was ready to be written.
    pub answered: Option<Instant>,
}

impl HttpRequest {
    /// The value of a header, by its name in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the request's body is JSON")
    }
}

#[derive(Clone, Debug)]
enum Part {
    Bytes(Vec<u8>),
    Pause(Duration),
    HangUp,
}

/// A status, headers, and a body that is sent part by part.
#[derive(Clone, Debug)]
pub struct HttpReply {
    status: u16,
    headers: Vec<(String, String)>,
    parts: Vec<Part>,
}

impl HttpReply {
    /// A reply with this status and no body yet.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), parts: Vec::new() }
    }

    /// A whole reply in JSON.
    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status).header("content-type", "application/json").body(body.to_string())
    }

    /// The start of a stream of server-sent events.
    pub fn stream() -> Self {
        Self::new(200).header("content-type", "text/event-stream")
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Appends one chunk.
    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.parts.push(Part::Bytes(bytes.into()));
        self
    }

    /// Appends an event with no name.
    pub fn data(self, data: &Value) -> Self {
        self.body(format!("data: {data}\n\n"))
    }

    /// Appends an event named by its `type` field.
    pub fn event(self, data: &Value) -> Self {
        self.body(format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or("message")))
    }

    /// Waits before the next part of the body.
    pub fn pause(mut self, duration: Duration) -> Self {
        self.parts.push(Part::Pause(duration));
        self
    }

    /// Closes the connection here, with the body unfinished.
    pub fn hang_up(mut self) -> Self {
        self.parts.push(Part::HangUp);
        self
    }

    /// Keeps only the first `parts` chunks.
    pub fn truncate(mut self, parts: usize) -> Self {
        self.parts.truncate(parts);
        self
    }

    /// Pauses after every chunk.
    pub fn trickle(mut self, gap: Duration) -> Self {
        self.parts = self.parts.into_iter().flat_map(|part| [part, Part::Pause(gap)]).collect();
        self
    }

    fn send(&self, socket: &mut TcpStream) -> io::Result<()> {
        let mut pending = format!("HTTP/1.1 {} Scripted\r\ntransfer-encoding: chunked\r\n", self.status).into_bytes();
        for (name, value) in &self.headers {
            write!(pending, "{name}: {value}\r\n")?;
        }
        pending.extend(b"\r\n");
        for part in &self.parts {
            match part {
                // An empty chunk would end the body.
                Part::Bytes(bytes) if bytes.is_empty() => {}
                Part::Bytes(bytes) => {
                    write!(pending, "{:x}\r\n", bytes.len())?;
                    pending.extend(bytes);
                    pending.extend(b"\r\n");
                }
                Part::Pause(duration) => {
                    socket.write_all(&std::mem::take(&mut pending))?;
                    thread::sleep(*duration);
                }
                Part::HangUp => return socket.write_all(&pending).and(Err(io::ErrorKind::ConnectionAborted.into())),
            }
        }
        pending.extend(b"0\r\n\r\n");
        socket.write_all(&pending)
    }
}

struct Shared {
    handler: Box<dyn Fn(&HttpRequest) -> HttpReply + Send + Sync>,
    log: Mutex<Vec<HttpRequest>>,
    keeps_bodies: AtomicBool,
    stopped: AtomicBool,
}

/// Serves each connection on its own thread until dropped.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Server {
    /// Serves on a free port of loopback until it is dropped.
    pub fn start(handler: impl Fn(&HttpRequest) -> HttpReply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let address = listener.local_addr().expect("the listener's address");
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            log: Mutex::default(),
            keeps_bodies: AtomicBool::new(true),
            stopped: AtomicBool::new(false),
        });
        let server = Self { address, shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::SeqCst)) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(socket, &shared));
            }
        });
        server
    }

    /// Logs requests without their bodies, so that a long run holds little memory.
    pub fn without_bodies(self) -> Self {
        self.shared.keeps_bodies.store(false, Ordering::SeqCst);
        self
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `http://127.0.0.1:PORT/v1`
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.url())
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<HttpRequest> {
        self.shared.log.lock().clone()
    }

    /// How many requests have arrived.
    pub fn request_count(&self) -> usize {
        self.shared.log.lock().len()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut socket: TcpStream, shared: &Shared) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket.try_clone()?);
    loop {
        let mut request = read_request(&mut reader)?;
        if shared.stopped.load(Ordering::SeqCst) {
            return Ok(());
        }
        record(&mut request, shared);
        let reply = (shared.handler)(&request);
        shared.log.lock()[request.index].answered = Some(Instant::now());
        reply.send(&mut socket)?;
    }
}

fn record(request: &mut HttpRequest, shared: &Shared) {
    let body = std::mem::take(&mut request.body);
    let kept = if shared.keeps_bodies.load(Ordering::SeqCst) { body.clone() } else { Vec::new() };
    let mut log = shared.log.lock();
    request.index = log.len();
    log.push(HttpRequest { body: kept, ..request.clone() });
    request.body = body;
}

fn read_request(reader: &mut BufReader<TcpStream>) -> io::Result<HttpRequest> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let mut request = HttpRequest {
        index: 0,
        method: parsed.method.unwrap_or_default().to_owned(),
        path: parsed.path.unwrap_or_default().to_owned(),
        headers: parsed.headers.iter().map(|h| (h.name.to_owned(), String::from_utf8_lossy(h.value).into())).collect(),
        body: Vec::new(),
        received: Instant::now(),
        answered: None,
    };
    request.body = vec![0; request.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut request.body)?;
    request.received = Instant::now();
    Ok(request)
}
