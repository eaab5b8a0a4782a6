//! Takes requests on stdin, carries them out, and answers on stdout.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use bstr::ByteSlice;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use serde::Serialize;

use super::port::Port;
use super::processes;
use super::protocol::{FileError, Request, Settings};
use super::runner::Runner;
use crate::error::{Context, Result};
use crate::tar_layers::Recorder;
use crate::{bytecode, files, messages, names};

/// Answers requests until stdin closes.
pub(crate) fn serve(mut recorder: Option<Recorder>) -> io::Result<()> {
    let (input, output) = messages::pipes()?;
    let settings: Settings = messages::receive(&input)?;
    let root = names::to_path(&settings.root);
    let mut runner = match Runner::new(settings) {
        Ok(runner) => runner,
        Err(error) => return reply::<()>(&output, Err(error)),
    };
    reply(&output, Ok(()))?;
    let mut port = None;
    loop {
        runner.idle()?;
        match messages::receive(&input) {
            Ok(request) => answer(request, &mut runner, &mut port, recorder.as_mut(), &root, &output)?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

fn answer(
    request: Request,
    runner: &mut Runner,
    port: &mut Option<Port>,
    recorder: Option<&mut Recorder>,
    root: &Path,
    output: &File,
) -> io::Result<()> {
    match request {
        Request::Run { command, timeout, max_output } => {
            reply(output, runner.run(command, timeout, max_output).doing("run a command in the sandbox"))
        }
        Request::Listen => {
            reply(output, Port::open().and_then(|open| port.insert(open).number()).doing("open a port in the sandbox"))
        }
        Request::Launch { command, max_output } => {
            reply(output, runner.launch(command, max_output).doing("start a command in the sandbox"))
        }
        Request::Watch { timeout } => {
            let port = port.as_mut().ok_or(io::ErrorKind::NotConnected)?;
            reply(output, runner.watch(port, timeout).doing("watch a command in the sandbox"))
        }
        Request::Send { connection, bytes, close } => {
            port.as_mut().ok_or(io::ErrorKind::NotConnected)?.send(connection, &bytes, close);
            reply(output, Ok(()))
        }
        Request::Holds { directory, text } => {
            let mut entries = walkdir::WalkDir::new(names::to_path(&directory)).into_iter().flatten();
            let holds = |path: &Path| files::read_regular(path).is_ok_and(|bytes| bytes.contains_str(&text));
            reply(output, Ok(entries.any(|entry| holds(entry.path()))))
        }
        Request::Touched => reply(output, Ok(recorder.ok_or(io::ErrorKind::Unsupported)?.touched(root))),
        Request::SendLayer => recorder.ok_or(io::ErrorKind::Unsupported)?.send_layer(output),
        Request::Background => reply(output, Ok(runner.background())),
        Request::Read { path } => {
            reply(output, Ok(files::read_regular(&names::to_path(&path)).map_err(FileError::from)))
        }
        Request::Write { path, bytes } => {
            let path = names::to_path(&path);
            let written = stays_inside(root, &path).and_then(|()| files::write_regular(&path, &bytes));
            reply(output, Ok(written.map_err(FileError::from)))
        }
        Request::SkipProcessIds { until } => reply(output, processes::skip_ids(until).doing("skip process ids")),
        Request::Remove { path } => reply(output, Ok(fs::remove_file(names::to_path(&path)).map_err(FileError::from))),
        Request::Put { path, blob } => {
            let path = names::to_path(&path);
            reply(output, despite_modes(|| files::put(root, &path, blob.as_ref()).at("write", &path)))
        }
        Request::RemoveStaleBytecode { paths } => {
            for path in paths {
                bytecode::remove_stale(&root.join(names::to_path(&path)), runner.variable("PYTHONPYCACHEPREFIX"));
            }
            reply(output, Ok(()))
        }
        Request::Inspect { paths } => {
            let inspect = |path: &String| files::inspect(root, &names::to_path(path)).at("read", path.as_ref());
            reply(output, despite_modes(|| paths.iter().map(inspect).collect::<Result<Vec<_>>>()))
        }
    }
}

/// A write through a link that leads out of the repository would look like an edit, and be in no patch.
fn stays_inside(root: &Path, path: &Path) -> io::Result<()> {
    let (Ok(relative), Ok(real_root)) = (path.strip_prefix(root), root.canonicalize()) else { return Ok(()) };
    let is_plain = relative.components().all(|part| part != Component::ParentDir);
    match files::destination(path) {
        Some(real) if is_plain && !real.starts_with(real_root) => {
            Err(io::Error::other(format!("a link leads out of the repository, to {}", real.display())))
        }
        _ => Ok(()),
    }
}

fn reply<T: Serialize>(output: &File, result: Result<T>) -> io::Result<()> {
    messages::send(output, &result)
}

/// Lets `action` past file modes, if this process may do that: a `chmod 000` must not hide a file from the patch.
fn despite_modes<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    let usual = capabilities(None).doing("read capabilities")?;
    let effective = usual.effective | (usual.permitted & CapabilitySet::DAC_OVERRIDE);
    set_capabilities(None, CapabilitySets { effective, ..usual }).doing("raise a capability")?;
    let result = action();
    set_capabilities(None, usual).doing("lower a capability")?;
    result
}
