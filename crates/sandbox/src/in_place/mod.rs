//! The `none` backend: commands run in the checkout itself, one sandbox at a time, with no isolation.
//!
//! The server outlives the main process, so it is the one that puts the checkout back: even `kill -9` leaves the
//! checkout as it was. If the server dies too, the journal is replayed when the repository is next opened.

mod journal;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use journal::Journal;
use serde::{Deserialize, Serialize};

use crate::backend::{Driver, Instance, RunFiles, State, TarInstance};
use crate::base::repository_root;
use crate::command_server::{self, Client};
use crate::error::{Context, Result};
use crate::mirror::Mirror;
use crate::options::{Options, Purpose};
use crate::tar_layers::{self, Recorder};
use crate::{environment, files, messages, names};

pub(crate) struct InPlace {
    run: RunFiles,
    plan: Plan,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    journal: Journal,
    base: PathBuf,
    /// Neither saved nor restored: huge ignored directories, and our own state if it lies in the checkout.
    skipped: Vec<PathBuf>,
    /// Secret files in the skipped directories, which the base's files replace all the same.
    stand_ins: Vec<PathBuf>,
    masked: Vec<PathBuf>,
    /// The directory of each repository that has a private `.git`, and the objects that those borrow.
    repositories: Vec<PathBuf>,
    object_stores: Vec<PathBuf>,
    tracked: Vec<String>,
}

impl InPlace {
    pub fn open(run: RunFiles) -> Self {
        let RunFiles { base, home, directory, .. } = &run;
        let own = [home, directory.parent().unwrap_or(directory)].into_iter();
        let own = own.filter_map(|path| path.strip_prefix(base.repository()).ok().map(Path::to_owned));
        let plan = Plan {
            journal: Journal::of(base.repository(), home),
            base: base.tree().to_owned(),
            skipped: base.live_directories().chain(own).collect(),
            stand_ins: base.stand_ins().collect(),
            masked: base.secret_files().map(names::to_path).collect(),
            repositories: base.uncommitted.repositories.iter().map(|top| names::to_path(top)).collect(),
            object_stores: base.object_stores().map(|(store, _)| store).collect(),
            tracked: base.tracked().map(str::to_owned).collect(),
        };
        Self { run, plan }
    }
}

impl Driver for InPlace {
    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>> {
        let _cleanup = Repair(self.plan.journal.clone());
        let server = Client::spawn(command_server::command(command_server::IN_PLACE_ROLE))?;
        let mut instance = TarInstance { server, store: self.run.layer_store(), state: from.clone(), _cleanup };
        instance.restore::<()>(&self.plan)?;
        let mut variables = environment::of_host();
        variables.extend(environment::certificates());
        // Nothing takes the network away here, so tools are not told that they are offline.
        variables.extend(environment::for_commands(&Options { network: true, ..self.run.options.clone() }, purpose));
        instance.server.configure(self.run.base.repository(), variables, &self.run.options.limits)?;
        Ok(Box::new(instance))
    }

    fn is_intact(&self, state: &str) -> bool {
        self.run.layer_store().is_intact(state)
    }

    fn max_instances(&self) -> Option<usize> {
        Some(1)
    }

    fn notices(&self) -> Vec<String> {
        let shared =
            |path: PathBuf| format!("{}/ is too large to journal: attempts' changes to it stay", path.display());
        let mut notices: Vec<String> = self.run.base.live_directories().map(shared).collect();
        let journal = &self.plan.journal;
        if journal.try_lock().is_some_and(|_lock| journal.is_open()) {
            notices.push(format!("the checkout could not be put back; its copy is in {}", journal.directory.display()));
        }
        notices
    }
}

impl Drop for InPlace {
    fn drop(&mut self) {
        self.plan.journal.discard();
    }
}

/// Puts the checkout back if a command killed the server. A failure shows in the notices, and at the next start.
struct Repair(Journal);

impl Drop for Repair {
    fn drop(&mut self) {
        if let Some(_lock) = self.0.try_lock() {
            let _ = self.0.close(None);
        }
    }
}

/// Undoes what a crashed run left in the checkout that holds `directory`. While the returned lock is held, the
/// checkout is the user's, and may be pinned.
pub(crate) fn recover(directory: &Path, home: &Path) -> Result<(Option<File>, Option<String>)> {
    match repository_root(directory).ok().map(|root| Journal::of(&root, home)).filter(|it| it.directory.exists()) {
        Some(journal) => Ok((Some(journal.lock()?), journal.recover()?)),
        None => Ok((None, None)),
    }
}

/// Puts back the checkout that held `directory`, if an attempt deleted its `.git` and then crashed. Returns a notice.
pub fn repair_checkout(directory: &Path, home: &Path) -> Result<Option<String>> {
    let directory = directory.canonicalize().unwrap_or_default();
    let journal = directory.ancestors().map(|root| Journal::of(root, home)).find(Journal::is_open);
    journal.and_then(|journal| journal.try_lock().map(|_lock| journal.recover())).unwrap_or(Ok(None))
}

/// Takes a plan on stdin, serves commands in the checkout, and then puts the checkout back.
pub(crate) fn subprocess_main() -> io::Result<()> {
    let (input, output) = messages::pipes()?;
    let plan: Plan = messages::receive(&input)?;
    let refuse = |error| messages::send(&output, &Result::<()>::Err(error));
    let _lock = match plan.journal.lock().and_then(|lock| plan.journal.recover().map(|_| lock)) {
        Ok(lock) => lock,
        Err(error) => return refuse(error),
    };
    let served = match enter(&plan, &input) {
        Ok(recorder) => {
            messages::send(&output, &Result::<()>::Ok(())).and_then(|()| command_server::serve(Some(recorder)))
        }
        Err(error) => refuse(error),
    };
    plan.journal.close(None).map_err(io::Error::other).and(served)
}

fn enter(plan: &Plan, input: &File) -> Result<Recorder> {
    let root = &plan.journal.repository;
    plan.journal.open(&plan.skipped, &plan.stand_ins, &plan.tracked)?;
    // The user may have edited since the run began. The base's `.git` has no objects, so the real one stays.
    let skips = |path: &Path| path.ends_with(".git") || plan.skipped.iter().any(|skipped| skipped == path);
    let mut mirror = Mirror::new(&plan.base, root);
    // A masked file has the size and the time of the real one.
    let is_masked = |path: &Path| plan.masked.iter().any(|masked| masked == path);
    (mirror.skips, mirror.suspects) = (&skips, &is_masked);
    mirror.copy(Path::new(""))?;
    plan.stand_ins.iter().filter(|path| root.join(path).is_file()).try_for_each(|path| mirror.copy(path))?;
    plan.repositories.iter().try_for_each(|top| use_private_head(plan, &top.join(".git")))?;
    let restored = tar_layers::receive_layers(input, root)?;
    mirror.written.extend(restored.iter().filter_map(|path| path.strip_prefix(root).ok().map(Path::to_owned)));
    journal::touch_sources(root, &mirror.written, &plan.tracked);
    Ok(Recorder::start(root, plan.skipped.iter().map(|path| root.join(path)).collect(), restored))
}

/// Gives a repository of the checkout the base's commit of the user's work, until the journal puts it back.
fn use_private_head(plan: &Plan, dot_git: &Path) -> Result<()> {
    let (private, real) = (plan.base.join(dot_git), plan.journal.repository.join(dot_git));
    let mut mirror = Mirror::new(&private, &real);
    mirror.suspects = &|_| true;
    if real.is_dir() {
        let packs = files::list(&private.join("objects/pack"))
            .filter_map(|it| Some(it.strip_prefix(&private).ok()?.to_owned()));
        let parts = ["HEAD", "index", "refs/heads", "refs/stash", "packed-refs", "reftable", "info"].map(PathBuf::from);
        std::fs::create_dir_all(real.join("objects/pack")).at("write in", &real)?;
        return packs.chain(parts).try_for_each(|path| mirror.copy(&path));
    }
    // The `.git` of a worktree or a submodule is a file. What it leads to may lie where no journal would repair it.
    files::remove_tree(&real).at("replace", &real)?;
    mirror.copy(Path::new(""))?;
    let stores = plan.object_stores.iter().map(|store| [store.as_os_str().as_encoded_bytes(), b"\n"].concat());
    std::fs::write(real.join("objects/info/alternates"), stores.collect::<Vec<_>>().concat()).at("write in", &real)
}
