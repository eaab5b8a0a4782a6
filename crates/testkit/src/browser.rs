//! Headless Chromium, driven through the DevTools protocol on a pipe.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium takes commands on descriptor 3 and answers on 4. Its own sandbox does not start as root, and it can
/// resolve nothing but loopback.
const LAUNCH: &str = "exec chromium --headless --remote-debugging-pipe --user-data-dir=\"$0\" --no-sandbox \
    --disable-gpu --disable-dev-shm-usage --no-first-run --window-size=1400,1000 --disable-background-networking \
    --disable-component-update --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
    about:blank 3<&0 4>&1 </dev/null >/dev/null 2>&1";

/// A headless browser with one page.
pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    sent: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Fails if there is no `chromium` on `PATH`.
    pub fn start() -> io::Result<Self> {
        Command::new("chromium").arg("--version").output()?;
        let profile = TempDir::new()?;
        let mut launch = Command::new("bash");
        launch.args(["-c", LAUNCH]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = launch.spawn()?;
        let replies = BufReader::new(process.stdout.take().expect("stdout is piped"));
        let mut browser = Self { process, replies, session: None, sent: 0, events: Vec::new(), _profile: profile };
        let mut tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        tab["flatten"] = true.into();
        browser.session = browser.call("Target.attachToTarget", tab)["sessionId"].as_str().map(str::to_owned);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        Ok(browser)
    }

    /// Sends one command of the protocol, and returns its result.
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.as_str().into();
        }
        let commands = self.process.stdin.as_mut().expect("stdin is piped");
        commands.write_all(format!("{message}\0").as_bytes()).expect("Chromium is running");
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.sent {
                assert!(reply["error"].is_null(), "{method} failed: {reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).expect("the pipe can be read");
        assert_eq!(message.pop(), Some(0), "Chromium has exited");
        serde_json::from_slice(&message).expect("Chromium sends JSON")
    }

    /// Loads the file afresh, and returns once it is drawn.
    pub fn open(&mut self, file: &Path) {
        self.go_to(&format!("file://{}", file.to_string_lossy().replace('#', "%23")));
    }

    /// Loads the address.
    pub fn go_to(&mut self, address: &str) {
        let loader = self.call("Page.navigate", json!({"url": address}))["loaderId"].take();
        self.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        let is_loaded = |event: &Value| event["params"]["name"] == "load" && event["params"]["loaderId"] == loader;
        while !loader.is_null() && !self.events.iter().any(is_loaded) {
            let event = self.receive();
            self.events.push(event);
        }
        self.wait_for_paint();
    }

    fn wait_for_paint(&mut self) {
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", request);
        assert!(reply["exceptionDetails"].is_null(), "{expression} threw: {reply}");
        reply["result"]["value"].take()
    }

    /// The text of each element that matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let found = self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map((it) => it.textContent)"));
        serde_json::from_value(found).expect("a list of strings")
    }

    /// With the mouse, in the middle of the first element that matches.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let middle = self.evaluate(&format!(
            "{{ const target = document.querySelector({selector:?}); target.scrollIntoView({{block: 'center'}});
                const box = target.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
        self.wait_for_paint();
    }

    /// `key` is a character, or a name such as `ArrowLeft`.
    pub fn press(&mut self, key: &str) {
        let text = if key == "Enter" { "\r" } else { Some(key).filter(|key| key.len() == 1).unwrap_or_default() };
        let code = if key == "Tab" { 9 } else { 0 };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
        self.wait_for_paint();
    }

    /// Exceptions, logged errors such as violations of the page's policy, and requests for anything but a page.
    pub fn problems(&mut self) -> Vec<String> {
        self.wait_for_paint();
        let is_problem = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" => true,
            "Log.entryAdded" => event["params"]["entry"]["level"] == "error",
            "Network.requestWillBeSent" => event["params"]["type"] != "Document",
            _ => false,
        };
        self.events.iter().filter(is_problem).map(Value::to_string).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the pipe first, at which Chromium exits.
        let _ = self.process.wait();
    }
}
