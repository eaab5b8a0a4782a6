//! The arguments that every benchmark takes.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Context as _, Result};
use offshoot_testkit::{Offshoot, Pool, RecordedRun, Task, read_json_lines};
use tempfile::TempDir;

use super::{Checkout, Results};

/// An input that was not given, such as `Missing("--data")`. `all` skips a benchmark that fails with this.
#[derive(Debug)]
pub struct Missing(pub &'static str);

impl fmt::Display for Missing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "needs {}", self.0)
    }
}

impl std::error::Error for Missing {}

#[derive(clap::Args)]
pub struct Context {
    /// The release binary [default: `offshoot` beside this program]
    #[arg(long, global = true, env = "OFFSHOOT_BINARY", value_parser = absolute)]
    binary: Option<PathBuf>,
    /// The directory with pools.jsonl.gz and recorded-runs.jsonl.gz
    #[arg(long, global = true, env = "OFFSHOOT_DATA", value_parser = absolute)]
    data: Option<PathBuf>,
    /// A directory of git clones, bare or not, each named as its repository is: django, sympy
    #[arg(long, global = true, env = "OFFSHOOT_CLONES", value_parser = absolute)]
    clones: Option<PathBuf>,
    /// Where checkouts and run stores go [default: the temporary directory]
    #[arg(long, global = true, env = "OFFSHOOT_SCRATCH", value_parser = absolute)]
    scratch: Option<PathBuf>,
    /// A virtualenv of Python 3.9 with mpmath 1.3.0, asgiref, sqlparse, pytz and pytest, for the tasks' own commands
    #[arg(long, global = true, env = "OFFSHOOT_PYTHON", value_parser = absolute)]
    python: Option<PathBuf>,
    /// The `mini` program of mini-swe-agent, the peer that is measured alongside
    #[arg(long, global = true, env = "OFFSHOOT_MINI", value_parser = absolute)]
    mini: Option<PathBuf>,
    /// The cache of the embedded model, which is downloaded there if need be (3.4 GB)
    #[arg(long, global = true, env = "OFFSHOOT_MODELS", value_parser = absolute)]
    models: Option<PathBuf>,
    /// A Python that can import trae_agent, whose index of Django is measured alongside
    #[arg(long, global = true, env = "OFFSHOOT_TRAE_PYTHON", value_parser = absolute)]
    pub trae_python: Option<PathBuf>,
    /// A Python that has the `swebench` package, which reads a batch's predictions and writes reports on them
    #[arg(long, global = true, env = "OFFSHOOT_SWEBENCH", value_parser = absolute)]
    pub swebench: Option<PathBuf>,
    /// Keep results here as they come, and take up those already there
    #[arg(long, global = true, env = "OFFSHOOT_RESULTS", value_parser = absolute)]
    results: Option<PathBuf>,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

impl Context {
    pub fn binary(&self) -> Result<PathBuf> {
        let binary =
            self.binary.clone().map_or_else(|| env::current_exe().map(|own| own.with_file_name("offshoot")), Ok)?;
        binary.canonicalize().with_context(|| format!("no {}: run `cargo build --release`", binary.display()))
    }

    pub fn data(&self) -> Result<&Path> {
        Ok(self.data.as_deref().ok_or(Missing("--data"))?)
    }

    pub fn python(&self) -> Result<&Path> {
        Ok(self.python.as_deref().ok_or(Missing("--python"))?)
    }

    pub fn mini(&self) -> Result<&Path> {
        Ok(self.mini.as_deref().ok_or(Missing("--mini"))?)
    }

    pub fn pools(&self) -> Result<Vec<Pool>> {
        Ok(read_json_lines(&self.data()?.join("pools.jsonl.gz"))?)
    }

    pub fn recorded_runs(&self) -> Result<Vec<RecordedRun>> {
        Ok(read_json_lines(&self.data()?.join("recorded-runs.jsonl.gz"))?)
    }

    /// The recorded runs whose commands work with `--python`: Django from 3.1 and SymPy from 1.6.
    pub fn runnable_runs(&self) -> Result<Vec<RecordedRun>> {
        self.python()?;
        Ok(self.recorded_runs()?.into_iter().filter(|run| is_runnable(&run.task)).collect())
    }

    /// The clone of `repo`, given as `name` or `owner/name`.
    pub fn clone_of(&self, repo: &str) -> Result<PathBuf> {
        let name = repo.rsplit('/').next().unwrap_or(repo);
        let clone = self.clones.as_ref().ok_or(Missing("--clones"))?.join(name);
        clone.canonicalize().ok().ok_or(Missing("a clone in --clones")).with_context(|| format!("no clone of {repo}"))
    }

    /// The directory of clones, which has one for each of the pools.
    pub fn clones_of(&self, pools: &[Pool]) -> Result<&Path> {
        pools.iter().try_for_each(|pool| self.clone_of(&pool.task.repo).map(drop))?;
        Ok(self.clones.as_deref().ok_or(Missing("--clones"))?)
    }

    /// A new directory, removed when dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("bench-", self.scratch_root()?)?)
    }

    /// Where a benchmark keeps what it need not repeat.
    pub fn results(&self, benchmark: &str) -> Result<Results> {
        Ok(match &self.results {
            Some(directory) => Results::lasting(directory.join(benchmark))?,
            None => Results::temporary(self.scratch()?),
        })
    }

    fn scratch_root(&self) -> Result<PathBuf> {
        let root = self.scratch.clone().unwrap_or_else(env::temp_dir);
        fs::create_dir_all(&root)?;
        Ok(root.canonicalize()?)
    }

    pub fn checkout(&self, repo: &str, commit: &str) -> Result<Checkout> {
        self.empty_checkout(repo).inspect(|checkout| checkout.switch(commit))
    }

    pub fn empty_checkout(&self, repo: &str) -> Result<Checkout> {
        Ok(Checkout::new(&self.clone_of(repo)?, self.scratch()?))
    }

    /// The binary, to be run in `directory` with a new state directory, and with `--python` first on `PATH` if given.
    pub fn offshoot(&self, directory: &Path) -> Result<Offshoot> {
        let offshoot = Offshoot::with_state_in(self.binary()?, directory, &self.scratch_root()?);
        Ok(match &self.python {
            Some(virtualenv) => offshoot.path_first(&virtualenv.join("bin")),
            None => offshoot,
        })
    }

    /// The same, for scripted runs so long that the default budget would cut them short.
    pub fn without_budget(&self, directory: &Path) -> Result<Offshoot> {
        Ok(self.offshoot(directory)?.env("OFFSHOOT_BUDGET", "none"))
    }

    /// The same, able to find the embedded model.
    pub fn offshoot_with_model(&self, directory: &Path) -> Result<Offshoot> {
        let offshoot =
            self.offshoot(directory)?.env("OFFSHOOT_MODELS", self.models.as_ref().ok_or(Missing("--models"))?);
        let passed_on = ["HF_ENDPOINT", "HF_TOKEN", "HTTPS_PROXY", "SSL_CERT_FILE", "CANDLE_NUM_THREADS"];
        let set = passed_on.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        Ok(set.fold(offshoot, |offshoot, (name, value)| offshoot.env(name, value)))
    }
}

pub fn is_runnable(task: &Task) -> bool {
    let version: Vec<u32> = task.version.split('.').filter_map(|part| part.parse().ok()).collect();
    match task.repo.as_str() {
        "django/django" => version >= vec![3, 1],
        "sympy/sympy" => version >= vec![1, 6],
        _ => false,
    }
}
