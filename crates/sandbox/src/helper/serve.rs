//! The helper's request loop.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Component, Path};

use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use serde::Serialize;

use super::processes;
use super::protocol::{self, FileError, Request, Settings};
use super::runner::Runner;
use crate::archive::Recorder;
use crate::error::{Context, Result};
use crate::{bytecode, files, names};

/// Answers requests until stdin closes.
pub(crate) fn serve() -> io::Result<()> {
    serve_with(None)
}

/// Stdin and stdout, unbuffered, so that polling the descriptor tells the truth.
pub(crate) fn pipes() -> io::Result<(File, File)> {
    Ok((io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into()))
}

pub(crate) fn serve_with(mut recorder: Option<Recorder>) -> io::Result<()> {
    let (input, output) = pipes()?;
    let settings: Settings = protocol::receive(&input)?;
    let root = names::to_path(&settings.root);
    let mut runner = match Runner::new(settings) {
        Ok(runner) => runner,
        Err(error) => return reply::<()>(&output, Err(error)),
    };
    reply(&output, Ok(()))?;
    loop {
        runner.idle()?;
        match protocol::receive(&input) {
            Ok(request) => answer(request, &mut runner, recorder.as_mut(), &root, &output)?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

fn answer(
    request: Request,
    runner: &mut Runner,
    recorder: Option<&mut Recorder>,
    root: &Path,
    output: &File,
) -> io::Result<()> {
    match request {
        Request::Run { command, timeout, max_output } => {
            reply(output, runner.run(command, timeout, max_output).doing("run a command in the sandbox"))
        }
        Request::Touched => reply(output, Ok(recorder.ok_or(io::ErrorKind::Unsupported)?.touched(root))),
        Request::SendLayer => recorder.ok_or(io::ErrorKind::Unsupported)?.send_layer(output),
        Request::Background => reply(output, Ok(runner.background())),
        Request::Read { path } => {
            reply(output, Ok(files::read_regular(&names::to_path(&path)).map_err(FileError::from)))
        }
        Request::Write { path, bytes } => {
            let path = names::to_path(&path);
            let write = || bytecode::outdating(&path, || files::write_regular(&path, &bytes));
            let written = stays_inside(root, &path).and_then(|()| write());
            reply(output, Ok(written.map_err(FileError::from)))
        }
        Request::SkipProcessIds { until } => reply(output, processes::skip_ids(until).doing("skip process ids")),
        Request::Remove { path } => reply(output, Ok(fs::remove_file(names::to_path(&path)).map_err(FileError::from))),
        Request::Put { path, blob } => {
            let path = names::to_path(&path);
            let put = || bytecode::outdating(&root.join(&path), || files::put(root, &path, blob.as_ref()));
            reply(output, despite_modes(|| put().at("write", &path)))
        }
        Request::RemoveDoubtfulBytecode { paths } => {
            paths.iter().for_each(|path| bytecode::remove_doubtful(&root.join(names::to_path(path))));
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
    protocol::send(output, &result)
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
