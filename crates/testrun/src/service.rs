//! Starts what the tests need beside them, such as a database, in a sandbox.

use std::time::Duration;

use offshoot_sandbox::{Exit, Sandbox, SandboxError};
use offshoot_syntax::shell::quote;

/// Takes the command as `$1`. It may stay in the foreground or go to the background by itself. It counts as ready once
/// one more socket listens, or after ten seconds if none ever does.
const START: &str = r#"
listening() { cat /proc/net/tcp /proc/net/tcp6 /proc/net/unix 2>/dev/null | grep -cE ' 0A | 00010000 '; }
before=$(listening) log=$(mktemp)
bash -c "$1" >"$log" 2>&1 </dev/null &
service=$!
for _ in {1..200}; do
    if ! kill -0 $service 2>/dev/null && ! wait $service; then tail -c 2000 "$log"; exit 1; fi
    if (($(listening) > before)); then sleep 0.1; break; fi
    sleep 0.05
done
"#;

/// Starts `command` and waits until it is ready. The inner error is what it printed before it failed.
pub fn start_service(sandbox: &mut Sandbox, command: &str) -> Result<Result<(), String>, SandboxError> {
    let output = sandbox.run(&format!("set -- {}{START}", quote(command)), Duration::from_secs(120))?;
    Ok(if output.exit == Exit::Code(0) { Ok(()) } else { Err(String::from_utf8_lossy(&output.text).trim().to_owned()) })
}
