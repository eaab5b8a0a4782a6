//! Takes a request that another program wrote, and makes it fit to pass on: our model, our cap, and no way out.

mod outreach;
mod reading;

use serde_json::{Value, json};

use super::anthropic::{LEAST_THINKING_BUDGET, VERTEX_VERSION};
use super::responses::LEAST_OUTPUT_CAP;
use super::{Anthropic, Chat, Dialect, Gemini, Responses, count, text};
use crate::ModelError;

/// These buy speed or a region at a higher price than the listed one.
const SURCHARGES: [&str; 4] = ["service_tier", "serviceTier", "speed", "inference_geo"];
/// The starts of the names of the headers that are passed on. Credentials are not among them.
const HEADERS: [&str; 8] =
    ["anthropic-beta", "openai-beta", "user-agent", "originator", "session", "x-claude-code-", "x-codex-", "x-openai-"];

/// A family of routes that one server offers, and that one set of variables leads a program to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// Messages.
    Anthropic,
    /// Chat Completions and Responses.
    #[default]
    OpenAi,
    /// generateContent.
    Gemini,
}

impl Api {
    /// As presets write it, and as most programs name the provider.
    pub fn name(self) -> &'static str {
        match self {
            Api::Anthropic => "anthropic",
            Api::OpenAi => "openai",
            Api::Gemini => "gemini",
        }
    }

    /// The variables that lead the maker's SDK to the server at `origin`, with `key`.
    pub fn variables(self, origin: &str, key: &str) -> [(&'static str, String); 2] {
        let (url, root, key_variable) = match self {
            Api::Anthropic => ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
            Api::OpenAi => ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
            Api::Gemini => ("GOOGLE_GEMINI_BASE_URL", "", "GEMINI_API_KEY"),
        };
        [(url, format!("{origin}{root}")), (key_variable, key.to_owned())]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Messages,
    Chat,
    Responses,
    Generate { streams: bool, as_events: bool },
}

/// Another program's request to a model. It holds nothing that would make the provider reach out.
pub struct ForeignRequest {
    pub(crate) route: Route,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Value,
    model: String,
}

impl ForeignRequest {
    /// `None` if `target`, a path with its query, is no model's route. An error says why the request is refused.
    pub fn read(target: &str, headers: &[(String, String)], body: Value) -> Option<Result<Self, ModelError>> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let (_, below) = path.strip_prefix("/v1")?.split_once('/')?;
        let (route, model) = match (below, below.strip_prefix("models/").and_then(|rest| rest.rsplit_once(':'))) {
            ("messages", _) => (Route::Messages, text(&body["model"])),
            ("chat/completions", _) => (Route::Chat, text(&body["model"])),
            ("responses", _) => (Route::Responses, text(&body["model"])),
            (_, Some((model, method @ ("generateContent" | "streamGenerateContent")))) => {
                let streams = method.starts_with("stream");
                (Route::Generate { streams, as_events: streams && query.contains("alt=sse") }, model)
            }
            _ => return None,
        };
        let is_passed = |(name, _): &&(String, String)| HEADERS.iter().any(|start| name.starts_with(start));
        let (model, headers) = (model.to_owned(), headers.iter().filter(is_passed).cloned().collect());
        Some(match outreach::find(&body) {
            Some(what) => Err(ModelError::config(format!("Offshoot does not pass on a request with {what}"))),
            None => Ok(ForeignRequest { route, headers, body, model }),
        })
    }

    /// The family of its route.
    pub fn api(&self) -> Api {
        self.dialect().profile().api
    }

    /// The model that it asks for, by the provider's name.
    pub fn model(&self) -> &str {
        &self.model
    }

    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        match self.route {
            Route::Messages => &Anthropic::DIRECT,
            Route::Chat => &Chat::PLAIN,
            Route::Responses => &Responses,
            Route::Generate { .. } => &Gemini,
        }
    }

    /// The cap on the reply that the program asked for.
    pub(crate) fn output_cap(&self) -> Option<u32> {
        let asked = self.dialect().profile().cap_names.iter().filter_map(|name| self.body.pointer(name));
        asked.map(count).filter(|cap| *cap > 0).min().map(|cap| u32::try_from(cap).unwrap_or(u32::MAX))
    }

    /// Makes it ask `model` for a bill at the listed price, and gives its path and query on a server of `home`'s.
    pub(crate) fn address(&mut self, home: &dyn Dialect, model: &str) -> (String, Option<&'static str>) {
        let path = if self.api() == Api::OpenAi { self.dialect() } else { home }.route(model).0;
        let streams = self.body["stream"] == true;
        let Value::Object(fields) = &mut self.body else { return (path, None) };
        fields.retain(|name, _| name != "model" && !SURCHARGES.contains(&name.as_str()));
        match self.route {
            Route::Generate { streams: false, .. } => return (path.replace(":streamGenerate", ":generate"), None),
            Route::Generate { as_events, .. } => return (path, as_events.then_some("alt=sse")),
            // Vertex takes the model in the path, and the version in the body.
            Route::Messages if path.ends_with(":streamRawPredict") => {
                fields.insert("anthropic_version".into(), VERTEX_VERSION.into());
                return (if streams { path } else { path.replace(":streamRaw", ":raw") }, None);
            }
            Route::Chat if streams => drop(fields.insert("stream_options".into(), json!({"include_usage": true}))),
            _ => {}
        }
        fields.shift_insert(0, "model".into(), model.into());
        (path, None)
    }

    /// Limits the reply. `is_openai` says that the server wants the newer of Chat's two names for that.
    pub(crate) fn cap_output(&mut self, cap: u32, is_openai: bool) {
        let body = &mut self.body;
        match self.route {
            Route::Messages => {
                body["max_tokens"] = cap.into();
                // Thinking must leave room for an answer.
                match body.pointer_mut("/thinking/budget_tokens").filter(|budget| count(budget) >= cap.into()) {
                    Some(budget) if cap > LEAST_THINKING_BUDGET => *budget = (cap - 1).into(),
                    Some(_) => body["thinking"] = json!({"type": "disabled"}),
                    None => {}
                }
            }
            Route::Chat => {
                let mut names = vec!["max_tokens", "max_completion_tokens"];
                let usual = names[usize::from(is_openai)];
                names.retain(|name| !body[name].is_null());
                for name in if names.is_empty() { vec![usual] } else { names } {
                    body[name] = cap.into();
                }
            }
            Route::Responses => body["max_output_tokens"] = cap.max(LEAST_OUTPUT_CAP).into(),
            Route::Generate { .. } => {
                // Google takes each name in two spellings.
                let snake = body.as_object_mut().and_then(|fields| fields.shift_remove("generation_config"));
                let given = snake.unwrap_or_else(|| body["generationConfig"].take());
                let mut config = if let Value::Object(config) = given { config } else { Default::default() };
                config.shift_remove("max_output_tokens");
                config.insert("maxOutputTokens".into(), cap.into());
                body["generationConfig"] = config.into();
            }
        }
    }
}

#[cfg(test)]
mod tests;
