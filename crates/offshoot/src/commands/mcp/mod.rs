//! `offshoot mcp`: takes another agent's tool calls on standard input, and answers them on standard output.
//!
//! The caller is not the user. The user's settings are fixed when the server starts, and a call can only narrow them.

mod permitted;
mod session;
mod status;
mod tools;
mod worker;

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::{io, thread};

use anyhow::Result;
use clap::Args;
use permitted::Permitted;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use session::Session;

use crate::args::RunArgs;
use crate::exit::{self, Status};

const INSTRUCTIONS: &str = "Offshoot makes and tests patches for this repository in sandboxes, and picks the one that \
    the evidence supports. Start a run with solve or select, call status until it has ended, read the evidence, and \
    then apply. Runs cost the user money.";

/// Let another agent, such as Claude Code or Codex, start runs and apply their patches
#[derive(Args)]
#[command(after_help = "\
It speaks MCP on standard input and output. The settings hold for every run, and the budget is for all of them together.

Examples:
  offshoot mcp --budget 5
  offshoot mcp -m openai/gpt-6.2-sol --test 'make check'")]
pub struct Mcp {
    #[command(flatten)]
    run: RunArgs,
    /// Carry out one run that a server describes on standard input
    #[arg(long, hide = true)]
    worker: bool,
}

impl Mcp {
    pub fn run(self, directory: &Path) -> Result<Status> {
        if self.worker {
            return worker::work();
        }
        // Clients start their servers in any directory and seldom show why one ended, so each call gets the error.
        let session = Permitted::new(&self.run, directory).map(Session::new).map_err(|error| exit::message(&error));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (socket, stdio) = UnixStream::pair()?;
        let replies = connect_to_standard_streams(stdio)?;
        let served = runtime.block_on(serve(Server { session }, socket));
        // A call that is still waiting for a run must not keep the process alive.
        runtime.shutdown_background();
        _ = replies.join();
        served.map(|()| Status::Success)
    }
}

/// Clients give us pipes, sockets or files, and only blocking calls work on all three. Gives the thread that writes.
fn connect_to_standard_streams(mut replies: UnixStream) -> io::Result<thread::JoinHandle<io::Result<u64>>> {
    let mut requests = replies.try_clone()?;
    thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut requests);
        requests.shutdown(Shutdown::Write)
    });
    Ok(thread::spawn(move || io::copy(&mut replies, &mut io::stdout())))
}

async fn serve(server: Server, socket: UnixStream) -> Result<()> {
    socket.set_nonblocking(true)?;
    match server.serve(tokio::net::UnixStream::from_std(socket)?.into_split()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        service => Ok(service?.waiting().await.map(drop)?),
    }
}

struct Server {
    session: Result<Arc<Session>, String>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("offshoot", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None);
        let tool = tools::named(&request.name).ok_or_else(unknown)?;
        let (session, arguments) = (self.session.clone(), request.arguments.unwrap_or_default());
        let call = move || tool(&session?, arguments.into()).map_err(|error| exit::message(&error));
        let answer = tokio::task::spawn_blocking(call).await;
        Ok(match answer.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            Ok(answer) => CallToolResult::success(vec![ContentBlock::text(answer.to_string())]),
            Err(message) => CallToolResult::error(vec![ContentBlock::text(message)]),
        }
        .into())
    }
}
