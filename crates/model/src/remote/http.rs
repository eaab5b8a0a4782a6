//! One request and its reply, within limits on time and size.

use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use offshoot_net::root_cause;
use regex::{Captures, regex};
use reqwest::Url;
use reqwest::blocking::{Client, Response};
use reqwest::header::HeaderMap;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::failure::{Cause, Failure};
use crate::dialect::Decoder;
use crate::tuning::Tuning;

/// Room for 128,000 tokens sent one to an event.
const LARGEST_REPLY: NonZeroUsize = NonZeroUsize::new(64 << 20).unwrap();
const LARGEST_ERROR: u64 = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Transport {
    tuning: Tuning,
    /// Made on first use: it starts a thread, and for https reads the system's certificates.
    client: OnceLock<reqwest::Result<Client>>,
    is_llama_cpp: AtomicBool,
    drops_tools: OnceLock<bool>,
}

/// Takes in one reply.
pub(super) struct Receiver<'a> {
    pub decoder: Box<dyn Decoder>,
    /// Called for each event: the server has read the prompt.
    on_data: &'a dyn Fn(),
    /// Called with the reply's own bytes, once they are known to hold no error.
    pub pass_on: &'a dyn Fn(&[u8]),
    /// Events received, if the server accepted the request.
    pub events: Option<u64>,
    /// The stream's last event has come.
    is_over: bool,
    /// An event could not be read. The reply is lost, but the rest of the stream may still state its bill.
    garbled: Option<Failure>,
}

impl Transport {
    pub fn new(tuning: Tuning) -> Transport {
        Transport { tuning, client: OnceLock::new(), is_llama_cpp: false.into(), drops_tools: OnceLock::new() }
    }

    pub fn exchange(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
        receiver: &mut Receiver,
    ) -> Result<(), Failure> {
        let client = self.client.get_or_init(|| self.client_for(url)).as_ref();
        let client = client.map_err(|error| Failure::new(Cause::Unreachable, root_cause(error)))?;
        let started = Instant::now();
        let response = client.post(url.clone()).headers(headers).body(body).send().map_err(|error| match error {
            _ if error.is_connect() => Failure::new(Cause::Unreachable, root_cause(&error)),
            _ if error.is_timeout() => {
                // A server that does not stream may be working on it still, and bill it.
                receiver.events = Some(0);
                self.stalled()
            }
            _ => Failure::new(Cause::Server, root_cause(&error)),
        })?;
        if !response.status().is_success() {
            return Err(failure_of(response));
        }
        self.is_llama_cpp.store(response.headers().get("server").is_some_and(|name| name == "llama.cpp"), Relaxed);
        receiver.events = Some(0);
        let ending = self.receive(BufReader::new(response), started, receiver);
        ending.and(receiver.garbled.take().map_or(Ok(()), Err))
    }

    /// llama.cpp leaves tools out, without an error, if the model's template lacks them. It does say so when asked.
    pub fn drops_tools(&self, url: &Url, headers: HeaderMap, model: &str) -> bool {
        let ask = || {
            let mut properties = url.clone();
            properties.set_path(&format!("{}/props", url.path().rsplit_once("/v1/").unwrap_or_default().0));
            let client = self.client.get()?.as_ref().ok()?;
            let response = client.get(properties).headers(headers).query(&[("model", model)]).send().ok()?;
            let properties: Value =
                serde_json::from_reader(BufReader::new(response.take(LARGEST_REPLY.get() as u64))).ok()?;
            properties["chat_template_caps"]["supports_tools"].as_bool()
        };
        self.is_llama_cpp.load(Relaxed) && *self.drops_tools.get_or_init(|| ask() == Some(false))
    }

    fn client_for(&self, url: &Url) -> reqwest::Result<Client> {
        // The blocking client applies the timeout to each read.
        let builder = offshoot_net::client_for(url).timeout(self.tuning.idle.min(self.tuning.deadline));
        builder.connect_timeout(CONNECT_TIMEOUT).build()
    }

    fn receive(&self, mut body: BufReader<Response>, started: Instant, receiver: &mut Receiver) -> Result<(), Failure> {
        let mut parser = SseDecoder::with_limit(LARGEST_REPLY);
        // Servers mislabel their replies, so the first byte says whether this one is plain JSON.
        let mut is_json = None;
        let (mut json, mut size, mut last_data) = (Vec::new(), 0, Instant::now());
        loop {
            let chunk = body.fill_buf().map_err(|error| match last_data.elapsed() {
                silence if silence >= self.tuning.idle => self.stalled(),
                _ => broken(format!("the reply broke off: {}", root_cause(&error))),
            })?;
            let Some(length) = NonZeroUsize::new(chunk.len()) else { break };
            let first = chunk.trim_ascii_start().first();
            is_json = is_json.or(first.map(|byte| matches!(byte, b'{' | b'[')));
            let progress = if is_json == Some(true) {
                json.extend_from_slice(chunk);
                first.is_some()
            } else {
                receiver.feed(&mut parser, chunk).inspect(|_| (receiver.pass_on)(chunk))?
            };
            if progress {
                last_data = Instant::now();
            }
            size += length.get();
            body.consume(length.get());
            if receiver.is_over {
                // The connection is used again only if its body is read to the end, which a server may be slow to send.
                let mut rest = body.take(LARGEST_ERROR);
                let _ = thread::Builder::new().spawn(move || io::copy(&mut rest, &mut io::sink()));
                return Ok(());
            }
            self.check_limits(size, started, last_data)?;
        }
        if is_json == Some(true) {
            return receiver.whole(&json).inspect(|()| (receiver.pass_on)(&json));
        }
        // Some servers leave out the blank line after their last event.
        receiver.feed(&mut parser, b"\n\n")?;
        if receiver.events == Some(0) && !receiver.is_over {
            return Err(broken("the reply holds neither JSON nor events; is this the address of the API?".to_owned()));
        }
        Ok(())
    }

    fn check_limits(&self, size: usize, started: Instant, last_data: Instant) -> Result<(), Failure> {
        if size > LARGEST_REPLY.get() {
            Err(broken(format!("the reply is larger than {} MiB", LARGEST_REPLY.get() >> 20)))
        } else if last_data.elapsed() > self.tuning.idle {
            Err(self.stalled())
        } else if started.elapsed() > self.tuning.deadline {
            Err(broken(format!("the reply took more than {:?} (OFFSHOOT_REPLY_SECONDS)", self.tuning.deadline)))
        } else {
            Ok(())
        }
    }

    fn stalled(&self) -> Failure {
        broken(format!("the server sent nothing for {:?} (OFFSHOOT_IDLE_SECONDS)", self.tuning.idle))
    }
}

impl<'a> Receiver<'a> {
    pub fn new(decoder: Box<dyn Decoder>, on_data: &'a dyn Fn()) -> Receiver<'a> {
        Receiver { decoder, on_data, pass_on: &|_| (), events: None, is_over: false, garbled: None }
    }

    /// Returns whether `chunk` held more than keep-alives.
    fn feed(&mut self, parser: &mut SseDecoder, mut chunk: &[u8]) -> Result<bool, Failure> {
        let mut progress = false;
        while !self.is_over
            && let Some(event) = parser.next(&mut chunk)
        {
            let SseEvent::Message(message) = event.map_err(|error| broken(error.to_string()))? else { continue };
            match message.data.trim() {
                "[DONE]" => {
                    self.decoder.done();
                    self.is_over = true;
                }
                "" => {}
                _ if matches!(&*message.event, "ping" | "keepalive") => {}
                data => {
                    self.events = self.events.map(|events| events + 1);
                    let Ok(event) = parse(data.as_bytes()).map_err(|failure| self.garbled = Some(failure)) else {
                        continue;
                    };
                    self.is_over = matches!(
                        event["type"].as_str(),
                        Some("message_stop" | "response.completed" | "response.incomplete")
                    );
                    progress |= !is_keep_alive(&event);
                    self.decode(event, |decoder, event| decoder.event(event))?;
                }
            }
        }
        Ok(progress)
    }

    fn whole(&mut self, json: &[u8]) -> Result<(), Failure> {
        self.decode(parse(json)?, |decoder, body| decoder.whole(body))
    }

    /// An error is decoded too, since it may come with a bill.
    fn decode(&mut self, value: Value, decode: fn(&mut dyn Decoder, Value)) -> Result<(), Failure> {
        let failure = Failure::within(&value);
        // OpenAI announces a response before it has read the prompt.
        if failure.is_none() && !matches!(value["type"].as_str(), Some("response.created" | "response.in_progress")) {
            (self.on_data)();
        }
        decode(&mut *self.decoder, value);
        failure.map_or(Ok(()), Err)
    }
}

fn is_keep_alive(event: &Value) -> bool {
    let says_nothing = |value: &Value| value.is_null() || value == "";
    let empty_delta = event["choices"][0]["delta"].as_object().is_some_and(|delta| delta.values().all(says_nothing));
    let no_choices = event["choices"].as_array().is_some_and(Vec::is_empty);
    empty_delta || no_choices || matches!(event["type"].as_str(), Some("ping" | "keepalive"))
}

/// Servers that stream by the token can cut a character in two, which is no reason to lose the reply.
fn parse(json: &[u8]) -> Result<Value, Failure> {
    let escapes = regex!(r"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))");
    let mend = |escape: &Captures| escape.get(1).map_or(&escape[0], |_half| "\u{fffd}").to_owned();
    let mended = |_| serde_json::from_str(&escapes.replace_all(&String::from_utf8_lossy(json), mend));
    serde_json::from_slice(json)
        .or_else(mended)
        .map_err(|error| broken(format!("the reply is not valid JSON: {error}")))
}

fn failure_of(response: Response) -> Failure {
    let (status, headers) = (response.status(), response.headers().clone());
    if status.is_redirection() {
        let message =
            format!("HTTP {status}: a redirect to another server is not followed, since it would get the key");
        return Failure::new(Cause::NotFound, message);
    }
    let mut body = Vec::new();
    // The status is worth reporting even if the body breaks off.
    let _ = response.take(LARGEST_ERROR).read_to_end(&mut body);
    Failure::from_response(status.as_u16(), &headers, &String::from_utf8_lossy(&body))
}

fn broken(message: String) -> Failure {
    Failure::new(Cause::Broken, message)
}
