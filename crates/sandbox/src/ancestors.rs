//! Takes a repository whose refs lead to no later commit, and gives a directory of just the objects that they reach.
//!
//! That takes seconds on a long history, so containers can start meanwhile. They see only the new directory, whose
//! list of alternates is a named pipe until the pack is there. Git opens that list before it reads any object, so a
//! command that uses git waits, and no other does.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::fs::{CWD, FileType, Mode};

use crate::error::{Context, Result};
use crate::{SandboxError, files, program};

const POLL: Duration = Duration::from_millis(10);

/// Set before any waiting command goes on, if the objects will never be there.
pub(crate) type Failure = Arc<OnceLock<SandboxError>>;

/// Packing that goes on in the background. Dropping it stops that.
#[derive(Default)]
pub(crate) struct Packing {
    pub failure: Failure,
    worker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Packing {
    /// Fills `target` with what `repository` needs of `objects`, unless an earlier process has done so.
    pub fn start(repository: &Path, objects: &Path, target: &Path, in_background: bool) -> Result<Packing> {
        let (done, pipe) = (target.with_extension("done"), target.join("info/alternates"));
        if done.exists() {
            return Ok(Packing::default());
        }
        // The directory itself stays, since a container may have it mounted.
        files::list(target).try_for_each(|path| files::remove_tree(&path)).at("clean", target)?;
        fs::create_dir_all(target.join("info")).at("create", target)?;
        let can_wait =
            in_background && rustix::fs::mknodat(CWD, &pipe, FileType::Fifo, Mode::from_raw_mode(0o644), 0).is_ok();
        if !can_wait {
            pack(repository, objects, target)?;
            return File::create(&done).at("create", &done).map(|_| Packing::default());
        }
        let (repository, objects, target) = (repository.to_owned(), objects.to_owned(), target.to_owned());
        let ((stop, mut stopped), (begun, has_begun)) = (mpsc::channel(), mpsc::channel::<()>());
        let failure = Failure::default();
        let failed = Arc::clone(&failure);
        let worker = std::thread::spawn(move || {
            let (hidden, stop_signal) = (target.with_extension("pipe"), &mut stopped);
            let packed = when_a_processor_is_free(move || {
                drop(begun);
                run_git(&repository, &objects, &target, stop_signal)
            });
            let is_packed = packed.map_err(|error| failed.set(error)).is_ok();
            if fs::rename(&pipe, &hidden).is_ok() && is_packed {
                // Without the record, a resumed run only packs again.
                let _ = File::create(done);
            }
            wake_readers(&hidden);
            // A command may have found the pipe just before it was moved, and opened it just after.
            let _ = stopped.recv_timeout(Duration::from_secs(1));
            wake_readers(&hidden);
        });
        // A command then waits for one pack at most, however many tasks there are.
        let _ = has_begun.recv();
        Ok(Packing { failure, worker: Some((stop, worker)) })
    }
}

impl Drop for Packing {
    fn drop(&mut self) {
        if let Some((stop, worker)) = self.worker.take() {
            drop(stop);
            let _ = worker.join();
        }
    }
}

/// Fills `target` with what `repository` needs of `objects`, and returns when that is done.
pub(crate) fn pack(repository: &Path, objects: &Path, target: &Path) -> Result<()> {
    let (_never, stopped) = mpsc::channel();
    when_a_processor_is_free(move || run_git(repository, objects, target, &stopped))
}

/// Gives up when `stopped` loses its sender.
fn run_git(repository: &Path, objects: &Path, target: &Path, stopped: &Receiver<()>) -> Result<()> {
    let run = || {
        fs::create_dir_all(target.join("pack"))?;
        let mut complaints = tempfile::tempfile_in(objects)?;
        let mut command = program::without_git_settings("git", repository);
        // Git makes its temporary files in the first, and the repository may be being copied.
        command.env("GIT_OBJECT_DIRECTORY", objects).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", ".git/objects");
        command.args(["pack-objects", "--quiet", "--all", "--delta-base-offset", "--window=0", "--compression=1"]);
        command.arg(target.join("pack/pack")).stdout(Stdio::null()).stderr(complaints.try_clone()?);
        let mut git = command.spawn()?;
        while git.try_wait()?.is_none() {
            if stopped.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
                git.kill()?;
                break;
            }
        }
        if git.wait()?.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        complaints.rewind().and_then(|()| complaints.read_to_end(&mut said))?;
        Err(io::Error::other(program::trimmed(&said).lines().last().unwrap_or("git was killed")))
    };
    run().doing("remove the repository's later history")
}

/// Whoever is waiting to read the pipe finds it empty.
fn wake_readers(pipe: &Path) {
    // This fails if nobody is.
    let _ = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(pipe);
}

/// Packing a long history takes hundreds of megabytes, so dozens of workers must not all do it at once.
fn when_a_processor_is_free<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| ThreadPoolBuilder::new().build().ok());
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
