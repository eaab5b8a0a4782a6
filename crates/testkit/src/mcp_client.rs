//! A client of `offshoot mcp`, on its standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::{Offshoot, Server};

/// Its server leads a process group, and is killed when it is dropped.
pub struct McpClient {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl McpClient {
    /// Starts `offshoot mcp` with these flags, and greets it.
    pub fn new(offshoot: &Offshoot, flags: &[&str]) -> Self {
        let mut command = offshoot.command(&[&["mcp"], flags].concat());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut server = command.spawn().expect("the server starts");
        let mut client = Self { replies: BufReader::new(server.stdout.take().expect("its output is piped")), server };
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        assert_eq!(client.request("initialize", hello)["result"]["serverInfo"]["name"], "offshoot");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    /// The same, with `model` as the model `chat/m`.
    pub fn with_model(offshoot: &Offshoot, model: &Server, flags: &[&str]) -> Self {
        Self::new(offshoot, &[&["-m", "chat/m", "--base-url", &model.base_url()], flags].concat())
    }

    /// The server's process id.
    pub fn id(&self) -> u32 {
        self.server.id()
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().expect("its input is piped"), "{message}").expect("the server reads");
    }

    /// The very next line must be its reply, so anything else on standard output fails the test.
    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}));
        let mut line = String::new();
        self.replies.read_line(&mut line).expect("the reply can be read");
        serde_json::from_str(&line).expect(&line)
    }

    /// A tool's answer, or the text of its refusal.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let result = &self.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"];
        let text = result["content"][0]["text"].as_str().expect("the result is text");
        if result["isError"] == true { Err(text.to_owned()) } else { Ok(serde_json::from_str(text).expect(text)) }
    }

    /// Asserts that the call is refused for `cause`.
    #[track_caller]
    pub fn is_refused(&mut self, tool: &str, arguments: Value, cause: &str) {
        let refusal = self.call(tool, arguments).expect_err("the call is refused");
        assert!(refusal.contains(cause), "{refusal}");
    }

    /// Waits for a run, and gives its last status.
    pub fn end_of(&mut self, run: &Value) -> Value {
        let mut polls = (0..20).map(|_| self.call("status", json!({"run": run})).expect("the run has a status"));
        polls.find(|status| status["state"] != "running").expect("the run ends")
    }

    /// Starts a run, and gives its last status.
    pub fn finish(&mut self, tool: &str, arguments: Value) -> Value {
        let started = self.call(tool, arguments).expect("the run starts");
        self.end_of(&started["run"])
    }

    /// Closes the server's input, and asserts that it ends well and says no more.
    pub fn hang_up(mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().is_ok_and(|status| status.success()));
        assert!(self.replies.fill_buf().is_ok_and(<[u8]>::is_empty));
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}
