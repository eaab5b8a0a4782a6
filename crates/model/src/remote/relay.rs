//! One call for another program: its request goes out with our key and within the budget, and the reply streams back.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::Remote;
use super::failure::Cause;
use super::forecast::HIDDEN_PROMPT_TOKENS;
use super::http::Receiver;
use super::session::{Extent, Session};
use crate::dialect::{Api, ForeignRequest};
use crate::{Meter, ModelError, Request, Turn};

/// Passes a reply on in whole lines, so that no key is split between two pieces.
struct Lines<'a> {
    remote: &'a Remote,
    sink: &'a mut dyn FnMut(&[u8]),
    held: Vec<u8>,
    has_begun: bool,
}

impl Lines<'_> {
    fn push(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
        let end = bytes.iter().rposition(|byte| *byte == b'\n');
        if let Some(end) = end.filter(|_| self.has_begun || !self.held.trim_ascii().is_empty()) {
            self.release(self.held.len() - bytes.len() + end + 1);
        }
    }

    fn release(&mut self, length: usize) {
        let lines = String::from_utf8_lossy(self.held.drain(..length).as_slice()).into_owned();
        if !lines.is_empty() {
            self.has_begun = true;
            (self.sink)(self.remote.mask(lines).as_bytes());
        }
    }
}

impl Remote {
    pub fn api(&self) -> Api {
        self.provider.dialect.profile().api
    }

    pub fn relay(
        &self,
        mut request: ForeignRequest,
        meter: &Meter,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<Turn>, ModelError> {
        let no_request = Request::default();
        let mut session = Session::new(self, &no_request, meter);
        let (path, query) = request.address(self.provider.dialect, &self.model);
        let prefixes = request.prefixes();
        let text = request.body.to_string();
        let (body_bytes, hour_cache) = (text.len() as u64, text.contains(r#""ttl":"1h""#));
        let prompt_bound = self.counted_bound(&prefixes).map_or(body_bytes, |bound| bound.min(body_bytes));
        let output_cap = request.output_cap().unwrap_or(u32::MAX).min(self.usual_output_cap());
        let most = Extent { body_bytes, prompt_bound: prompt_bound + HIDDEN_PROMPT_TOKENS, output_cap, hour_cache };
        let home = self.provider.dialect;
        let dialect = if home.route(&self.model).0 == path { home } else { request.dialect() };
        let mut has_renewed_key = false;
        loop {
            let (extent, reservation) = session.reserve_within(most, true)?;
            if reservation.is_some() || self.spec.max_output_tokens.is_some() {
                request.cap_output(extent.output_cap, ["openai", "azure"].contains(&self.provider.name));
            }
            self.pace.wait(self.tuning.spacing);
            let url_index = self.url_index.load(Relaxed);
            let lines = RefCell::new(Lines { remote: self, sink: &mut *sink, held: Vec::new(), has_begun: false });
            let pass_on = |bytes: &[u8]| lines.borrow_mut().push(bytes);
            let mut receiver = Receiver::new(dialect.decoder(), &|| ());
            receiver.pass_on = &pass_on;
            let (url, headers) = (self.url_for(url_index, &path, query), self.headers_for(&request)?);
            let ending = self.transport.exchange(&url, headers, request.body.to_string().into(), &mut receiver);
            let (outcome, bill) = session.conclude(ending, receiver, prefixes.len(), &extent);
            drop(reservation);
            let mut lines = lines.borrow_mut();
            match outcome {
                Ok(reply) => {
                    let rest = lines.held.len();
                    lines.release(rest);
                    let counted =
                        prefixes.last().zip(bill).map(|((hash, _), bill)| (*hash, bill.usage.prompt_tokens()));
                    self.counted.lock().extend(counted);
                    return Ok(Some(session.turn(reply)));
                }
                // The program has seen the start of this reply, so only it can ask again.
                Err(failure) if lines.has_begun => {
                    session.notice(&failure.message);
                    return Ok(None);
                }
                Err(failure) if self.moves_to_next_url(&failure, url_index) => {}
                Err(failure) if failure.cause == Cause::BadKey && !has_renewed_key && self.credentials.expire() => {
                    has_renewed_key = true;
                }
                Err(failure) => session.back_off(&failure, url_index)?,
            }
        }
    }

    /// The most tokens that a prompt can be, if the server has counted a prefix of it.
    fn counted_bound(&self, prefixes: &[(blake3::Hash, u64)]) -> Option<u64> {
        let counted = self.counted.lock();
        prefixes.iter().rev().find_map(|(hash, rest)| Some(counted.get(hash)?.saturating_add(*rest)))
    }

    /// The address of our own calls, with another route in place of ours.
    fn url_for(&self, url_index: usize, path: &str, query: Option<&str>) -> Url {
        let (own, (own_path, own_query)) = (&self.urls[url_index], self.provider.dialect.route(&self.model));
        let mut url = own.clone();
        url.set_path(&format!("{}{path}", own.path().strip_suffix(&own_path).unwrap_or(own.path())));
        let is_users = |pair: &&str| own_query.is_none_or(|(name, _)| pair.split('=').next() != Some(name));
        let pairs: Vec<_> =
            own.query().into_iter().flat_map(|it| it.split('&')).filter(is_users).chain(query).collect();
        url.set_query(Some(pairs.join("&")).filter(|query| !query.is_empty()).as_deref());
        url
    }

    fn headers_for(&self, request: &ForeignRequest) -> Result<HeaderMap, ModelError> {
        let read =
            |(name, value): &(String, String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let mut headers: HeaderMap = request.headers.iter().filter_map(read).collect();
        headers.extend(self.credentials.headers()?);
        Ok(headers)
    }
}
