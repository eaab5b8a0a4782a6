//! One view of a model request, whichever wire dialect carried it.

use serde_json::Value;

use crate::HttpRequest;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI's Chat Completions.
    Chat,
    /// Anthropic's Messages.
    Anthropic,
    /// OpenAI's Responses.
    Responses,
    /// Google's generateContent.
    Gemini,
}

impl Dialect {
    /// The dialect that is spoken on this path.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.split('?').next()?;
        let endings = [
            ("/chat/completions", Self::Chat),
            ("/messages", Self::Anthropic),
            (":streamRawPredict", Self::Anthropic),
            ("/responses", Self::Responses),
            (":streamGenerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| dialect)
    }
}

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The user, or Offshoot.
    User,
    /// The model.
    Assistant,
    /// One tool's result.
    Tool,
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The tool's name.
    pub name: String,
    /// JSON text, which a test may leave malformed.
    pub arguments: String,
}

/// One message of a history.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// All its text.
    pub text: String,
    /// The tools that it calls.
    pub calls: Vec<Call>,
}

/// A request to a model.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// The format that it came in.
    pub dialect: Dialect,
    /// The request's place in the order of arrival, from 0.
    pub index: usize,
    /// The provider's name for the model.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The JSON schema that the answer must follow.
    pub schema: Option<Value>,
    /// The history.
    pub messages: Vec<Message>,
    /// The body as JSON.
    pub body: Value,
    /// The body as it was sent.
    pub raw: String,
}

impl Prompt {
    /// `None` unless the request is JSON sent to the path of a known dialect.
    pub fn parse(request: &HttpRequest) -> Option<Self> {
        let body: Value = serde_json::from_slice(&request.body).ok()?;
        let mut prompt = Self {
            dialect: Dialect::of_path(&request.path)?,
            index: request.index,
            model: text_of(&body["model"]),
            system: String::new(),
            tools: tool_names(&body["tools"]),
            schema: schema_of(&body),
            messages: Vec::new(),
            body: Value::Null,
            raw: request.text(),
        };
        match prompt.dialect {
            Dialect::Chat => prompt.read_chat(&body),
            Dialect::Anthropic => prompt.read_anthropic(&body),
            Dialect::Responses => prompt.read_responses(&body),
            Dialect::Gemini => prompt.read_gemini(&body, &request.path),
        }
        prompt.body = body;
        Some(prompt)
    }

    /// The number of assistant turns so far: 0 at the root of an attempt.
    pub fn depth(&self) -> usize {
        self.texts(Role::Assistant).count()
    }

    /// The text of each message from `role`.
    pub fn texts(&self, role: Role) -> impl DoubleEndedIterator<Item = &str> {
        self.messages.iter().filter(move |message| message.role == role).map(|message| message.text.as_str())
    }

    /// Every tool result, oldest first.
    pub fn results(&self) -> Vec<&str> {
        self.texts(Role::Tool).collect()
    }

    /// The latest tool result, or nothing before the first.
    pub fn last_result(&self) -> &str {
        self.texts(Role::Tool).next_back().unwrap_or_default()
    }

    /// Whether a tool of this name is on offer.
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool == name)
    }

    /// Whether this asks for a review of one patch.
    pub fn is_review(&self) -> bool {
        self.schema.as_ref().is_some_and(|schema| schema["properties"].get("confidence").is_some())
    }

    /// Whether the system prompt or any message contains `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.system.contains(text) || self.messages.iter().any(|message| message.text.contains(text))
    }

    /// Adds text under a wire role. Dialects split an assistant's turn into several items, which are joined here.
    fn say(&mut self, wire_role: &Value, text: &str) {
        match wire_role.as_str() {
            Some("system" | "developer") => self.system.push_str(text),
            Some("assistant" | "model") => self.turn().text.push_str(text),
            Some("tool") => self.push(Role::Tool, text),
            _ => self.push(Role::User, text),
        }
    }

    fn push(&mut self, role: Role, text: &str) {
        self.messages.push(Message { role, text: text.to_owned(), calls: Vec::new() });
    }

    fn turn(&mut self) -> &mut Message {
        if self.messages.last().is_none_or(|message| message.role != Role::Assistant) {
            self.push(Role::Assistant, "");
        }
        self.messages.last_mut().expect("a turn was just added")
    }

    fn call(&mut self, name: &Value, arguments: &Value) {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        self.turn().calls.push(Call { name: text_of(name), arguments });
    }

    fn read_chat(&mut self, body: &Value) {
        for message in items(&body["messages"]) {
            self.say(&message["role"], &text_of(&message["content"]));
            for call in items(&message["tool_calls"]) {
                self.call(&call["function"]["name"], &call["function"]["arguments"]);
            }
        }
    }

    fn read_anthropic(&mut self, body: &Value) {
        self.system = text_of(&body["system"]);
        for message in items(&body["messages"]) {
            if let Some(text) = message["content"].as_str() {
                self.say(&message["role"], text);
            }
            for block in items(&message["content"]) {
                match block["type"].as_str() {
                    Some("tool_use") => self.call(&block["name"], &block["input"]),
                    Some("tool_result") => self.push(Role::Tool, &text_of(&block["content"])),
                    _ => self.say(&message["role"], &text_of(block)),
                }
            }
        }
    }

    fn read_responses(&mut self, body: &Value) {
        self.system = text_of(&body["instructions"]);
        for item in items(&body["input"]) {
            match item["type"].as_str() {
                Some("function_call") => self.call(&item["name"], &item["arguments"]),
                Some("custom_tool_call") => self.call(&item["name"], &item["input"]),
                Some("function_call_output" | "custom_tool_call_output") => {
                    self.push(Role::Tool, &text_of(&item["output"]))
                }
                Some("additional_tools") => self.tools.extend(tool_names(&item["tools"])),
                Some("reasoning") => _ = self.turn(),
                _ => self.say(&item["role"], &text_of(&item["content"])),
            }
        }
    }

    fn read_gemini(&mut self, body: &Value, path: &str) {
        self.model = path.rsplit('/').next().and_then(|last| last.split(':').next()).unwrap_or_default().to_owned();
        self.system = text_of(&body["systemInstruction"]["parts"]);
        for content in items(&body["contents"]) {
            for part in items(&content["parts"]) {
                if let Some(call) = part.get("functionCall") {
                    self.call(&call["name"], &call["args"]);
                } else if let Some(response) = part["functionResponse"]["response"].as_object() {
                    self.push(Role::Tool, &response.values().map(text_of).collect::<String>());
                } else if part["thought"] == true {
                    self.turn();
                } else {
                    self.say(&content["role"], &text_of(part));
                }
            }
        }
    }
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, a text block or a list of those.
fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect(),
        Value::Object(block) => block.get("text").map(text_of).unwrap_or_default(),
        _ => String::new(),
    }
}

fn tool_names(tools: &Value) -> Vec<String> {
    let names_of = |tool: &Value| match tool.get("functionDeclarations") {
        Some(declarations) => tool_names(declarations),
        None => vec![text_of(&tool.get("function").unwrap_or(tool)["name"])],
    };
    items(tools).iter().flat_map(names_of).collect()
}

fn schema_of(body: &Value) -> Option<Value> {
    let places = [
        "/response_format/json_schema/schema",
        "/output_config/format/schema",
        "/text/format/schema",
        "/generationConfig/responseJsonSchema",
    ];
    places.iter().find_map(|place| body.pointer(place)).cloned()
}
