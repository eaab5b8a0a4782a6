//! Extra tools from the user's MCP servers.
//!
//! A server runs on the host, once for the whole run. Its state is in no checkpoint, so it does not fork.

use std::time::Duration;

use offshoot_history::Settings;
use offshoot_history::tool_calls::is_same_name;
use offshoot_model::ToolSpec;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, JsonObject, ResourceContents, Tool};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde_json::json;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::runtime::{self, Runtime};
use tokio::time::timeout;

use super::Journal;
use super::processes::{Pipes, Processes, shell_without_keys};
use crate::error::{Error, Result};

/// OpenAI takes names of 64 characters. The rest is room for a number that tells two apart.
const LONGEST_NAME: usize = 60;
/// OpenAI takes 128 tools in all.
const MOST_TOOLS: usize = 120;

type Client = RunningService<RoleClient, ()>;
type Cause = Box<dyn std::error::Error>;

#[derive(Default)]
pub(crate) struct McpServers {
    time_limit: Duration,
    tools: Vec<Offered>,
    clients: Vec<Client>,
    /// Made for the first server, and dropped after the clients that use it.
    host: Option<(Runtime, Processes)>,
}

struct Offered {
    spec: ToolSpec,
    server: String,
    /// What the server calls it.
    own_name: String,
    client: usize,
}

impl McpServers {
    /// Starts the servers and lists their tools, so that a broken one is found before anything is spent.
    pub fn start(settings: &Settings, journal: &Journal) -> Result<McpServers> {
        let time_limit = Duration::from_secs(settings.command_timeout_seconds);
        let mut servers = McpServers { time_limit, ..McpServers::default() };
        for (name, command) in settings.host_commands.mcp_servers.iter().filter(|_| settings.has_model()) {
            journal.doing(None, format!("starting the MCP server {name}"))?;
            servers.add(name, command, time_limit).map_err(|cause| {
                Error::Usage(format!(
                    "the MCP server `{name}` cannot be used: {cause}\n\
                     Correct its command, or go without it by adding --mcp {name}="
                ))
            })?;
        }
        Ok(servers)
    }

    pub fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|tool| tool.spec.clone())
    }

    /// Calls a tool. The inner error is the tool's own, and is for the model to read.
    pub fn call(&self, journal: &Journal, name: &str, arguments: JsonObject) -> Result<Result<String, String>> {
        let unavailable = || format!("`{name}` is no longer available. Go on without it.");
        let found = self.tools.iter().find(|tool| tool.spec.name == name);
        let (Some(tool), Some((runtime, _))) = (found, &self.host) else {
            journal.notice(format!(
                "The model called {name}, but no MCP server offers it now. Name the server with --mcp."
            ))?;
            return Ok(Err(unavailable()));
        };
        let server = &tool.server;
        journal.notice(format!(
        "The MCP server {server} was used. It runs outside the sandbox, and its state does not fork: attempts share it."
    ))?;
        let request = CallToolRequestParams::new(tool.own_name.clone()).with_arguments(arguments);
        let (client, time_limit) = (&self.clients[tool.client], self.time_limit);
        Ok(match runtime.block_on(async { timeout(time_limit, client.call_tool(request)).await }) {
            Ok(Ok(result)) if result.is_error == Some(true) => Err(text_of(&result)),
            Ok(Ok(result)) => Ok(text_of(&result)),
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                journal.notice(format!("The MCP server {server} has stopped. The run goes on without its tools."))?;
                Err(unavailable())
            }
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("The call failed: {}.", silence(time_limit))),
        })
    }

    fn add(&mut self, server: &str, command: &str, time_limit: Duration) -> Result<(), Cause> {
        let (runtime, processes) = match &mut self.host {
            Some(host) => host,
            none => none.insert((
                runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
                Processes::new()?,
            )),
        };
        let Pipes { input, output, stderr_tail } = processes.start(shell_without_keys(command))?;
        let connect = async {
            let client = ().serve((ChildStdout::from_std(output)?, ChildStdin::from_std(input)?)).await?;
            Ok::<_, Cause>((client.list_all_tools().await?, client))
        };
        let connected = runtime.block_on(async { timeout(time_limit, connect).await });
        let (mut tools, client) = connected.unwrap_or_else(|_| Err(silence(time_limit).into())).map_err(|cause| {
            let said = stderr_tail.recv_timeout(Duration::from_secs(1)).ok().filter(|said| !said.is_empty());
            said.map_or_else(|| cause.to_string(), |said| format!("{cause}. It said:\n{said}"))
        })?;
        if self.tools.len() + tools.len() > MOST_TOOLS {
            return Err(format!("it brings the number of MCP tools past the limit of {MOST_TOOLS}").into());
        }
        // A server may list them in another order each time, and their names must be the same after `resume`.
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        for tool in tools {
            let (spec, client) = (self.spec_of(server, &tool), self.clients.len());
            self.tools.push(Offered { spec, server: server.into(), own_name: tool.name.into(), client });
        }
        self.clients.push(client);
        Ok(())
    }

    fn spec_of(&self, server: &str, tool: &Tool) -> ToolSpec {
        let mut stem = format!("mcp_{server}_{}", tool.name).replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        stem.truncate(LONGEST_NAME);
        let (mut name, mut number) = (stem.clone(), 1);
        while self.tools.iter().any(|other| is_same_name(&other.spec.name, &name)) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        let mut schema = JsonObject::clone(&tool.input_schema);
        // Providers refuse a schema without these, which MCP allows for a tool with no arguments.
        schema.entry("type").or_insert(json!("object"));
        schema.entry("properties").or_insert(json!({}));
        let about = tool.description.as_deref().unwrap_or_default();
        let description = format!("{about}\n\nThis tool works outside your sandbox, and does not see your edits.");
        ToolSpec { name, description: description.trim().into(), parameters: schema.into() }
    }
}

fn silence(time_limit: Duration) -> String {
    format!("it gave no answer within the command timeout of {} s", time_limit.as_secs())
}

fn text_of(result: &CallToolResult) -> String {
    const NOT_TEXT: &str = "[content that is not text was left out]";
    let parts = result.content.iter().map(|block| match block {
        ContentBlock::Text(block) => block.text.as_str(),
        ContentBlock::Resource(block) => match &block.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => NOT_TEXT,
        },
        ContentBlock::ResourceLink(link) => &link.uri,
        _ => NOT_TEXT,
    });
    let mut text = parts.collect::<Vec<_>>().join("\n").replace('\0', "?");
    if text.trim().is_empty() {
        text = result.structured_content.as_ref().map_or("[no output]".into(), ToString::to_string);
    }
    text
}
