//! Decides, once a run, what a sandbox sees of the machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::opt::{self, OPT};
use super::skeleton;
use super::toolchains::Finder;
use crate::base::Base;
use crate::environment::{self, Environment};
use crate::error::{Context, Result};
use crate::{Options, SandboxError, files, secrets};

/// The repository's place among the mounts. The root is before it.
pub(super) const REPOSITORY: usize = 1;

const SYSTEM: &str = "/usr /etc /bin /sbin /lib /lib32 /lib64 /libx32";
const READ_ONLY: &str = "/sys /nix/store /gnu/store /snap /run/current-system /var/lib/gems /var/lib/ca-certificates \
    /var/lib/texmf /var/lib/ghc /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty";
const PACKAGE_DATABASES: &str =
    "/var/lib/dpkg /var/lib/apt /var/cache/apt /var/cache/debconf /var/lib/rpm /var/lib/dnf";
/// Settings that builds depend on, and that may hold a password too.
pub(super) const REDACTED: &str = "config.toml config settings.xml conf/settings.xml";
const SPARE_HOME: &str = "/home/offshoot";

#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    pub mounts: Vec<Mount>,
    pub environment: Environment,
    /// Not saved, since the run keeps it.
    #[serde(skip)]
    pub notice: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mount {
    pub target: PathBuf,
    pub source: Source,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Source {
    /// An overlay on a directory that holds only mount points.
    Private,
    /// An overlay on the base.
    Pinned(PathBuf),
    /// An overlay on the host's directory at the same path. Unlike a bind mount, it lets no socket through.
    Layered,
    ReadOnly,
    /// A read-only view of another path: a directory of git objects, or the stand-in for a secret file.
    Bound(PathBuf),
    /// An empty or redacted version of the host's file or directory.
    StandIn,
}

/// The number of the innermost mount that holds `path`.
pub(super) fn holder(mounts: &[Mount], path: &Path) -> usize {
    let holders = mounts.iter().enumerate().filter(|(_, mount)| path.starts_with(&mount.target));
    holders.max_by_key(|(_, mount)| mount.target.as_os_str().len()).map_or(0, |(number, _)| number)
}

impl Layout {
    /// Layers refer to mounts by number, so a resumed run keeps the layout that it began with.
    pub fn open(base: &Base, home: &Path, directory: &Path, options: &Options) -> Result<Self> {
        let record = directory.join("layout");
        if let Some(layout) = files::load(&record) {
            return Ok(layout);
        }
        let mut environment = environment::of_host();
        environment.extend(environment::certificates());
        let user_home = std::env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
        let user_home = user_home.unwrap_or_else(|| SPARE_HOME.into());
        environment.insert("HOME".into(), user_home.clone().into());

        // Root's `tar` would try to restore owners, which no command here may do.
        environment.insert("TAR_OPTIONS".into(), "--no-same-owner".into());

        let finder = Finder::new(base, &user_home, home, options);
        let mut builder = Builder { mounts: Vec::new(), finder };
        builder.add_repository(base);
        builder.add_system(options);
        let exposed = builder.add_exposed(base, options)?;
        let toolchains = builder.finder.find(&environment, &options.commands);
        builder.add_toolchains(&toolchains, &exposed);
        let user_home = builder.finder.home().to_owned();
        for private in [&user_home, home, directory.parent().unwrap_or(directory)] {
            if !exposed.iter().any(|path| path == private) && builder.shows_host(private) {
                builder.add(private, Source::Private);
            }
        }
        for hidden in options.hidden.iter().filter(|hidden| !hidden.starts_with(base.repository())) {
            if builder.shows_host(hidden) {
                builder.add(hidden, if hidden.is_dir() { Source::Private } else { Source::StandIn });
            }
        }
        builder.narrow_opt(&toolchains, &exposed, home, options);
        skeleton::build(directory, &builder.mounts, builder.finder.links(), &user_home)
            .doing("lay out the sandbox's root")?;
        let layout = Self { notice: builder.notice(), mounts: builder.mounts, environment };
        files::save(&record, &layout)?;
        Ok(layout)
    }
}

struct Builder<'a> {
    mounts: Vec<Mount>,
    finder: Finder<'a>,
}

impl Builder<'_> {
    fn add(&mut self, target: &Path, source: Source) {
        if target.to_str().is_some() && self.mounts.iter().all(|mount| mount.target != target) {
            self.mounts.push(Mount { target: target.to_owned(), source });
        }
    }

    fn shows_host(&self, path: &Path) -> bool {
        matches!(self.mounts[holder(&self.mounts, path)].source, Source::Layered | Source::ReadOnly)
    }

    fn notice(&self) -> Option<String> {
        let mut hidden = self.finder.refused().filter(|path| !self.shows_host(path));
        let first = hidden.next()?.display();
        let more = Some(hidden.count()).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
        Some(format!(
            "kept from attempts, since only the repository's own links or settings ask for it: {first}{} \
             (--expose PATH shows one, if it is not private)",
            more.unwrap_or_default()
        ))
    }

    fn add_repository(&mut self, base: &Base) {
        self.add("/".as_ref(), Source::Private);
        self.add(base.repository(), Source::Pinned(base.tree().to_owned()));
        for live in base.live_directories().map(|live| base.repository().join(live)) {
            self.add(&live, Source::Layered);
        }
        for path in base.stand_ins() {
            self.add(&base.repository().join(&path), Source::Bound(base.tree().join(path)));
        }
        for (origin, target) in base.object_stores() {
            self.add(&target, Source::Bound(origin));
        }
    }

    fn add_system(&mut self, options: &Options) {
        // An ordinary user could not write to these anyway, and a bind mount is quicker.
        let is_root = rustix::process::geteuid().is_root();
        let layered_if = |condition| if condition { Source::Layered } else { Source::ReadOnly };
        let groups = [
            (SYSTEM, layered_if(is_root)),
            (OPT, Source::Layered),
            (READ_ONLY, Source::ReadOnly),
            (PACKAGE_DATABASES, layered_if(is_root && options.setup.is_some())),
            ("/etc/resolv.conf", Source::ReadOnly),
        ];
        for (paths, source) in groups {
            for path in paths.split_whitespace() {
                if let Some(real) = self.finder.resolve(path.as_ref()).filter(|real| !self.shows_host(real)) {
                    self.add(&real, source.clone());
                }
            }
        }
        self.mask("/etc".as_ref(), secrets::SYSTEM_SECRETS, &options.expose);
    }

    fn add_exposed(&mut self, base: &Base, options: &Options) -> Result<Vec<PathBuf>> {
        let mut exposed = Vec::new();
        for path in &options.expose {
            let real = std::path::absolute(path).ok().and_then(|path| self.finder.resolve(&path));
            let real = real.filter(|real| real.parent().is_some()).ok_or_else(|| {
                SandboxError::config(format!(
                    "cannot expose {}: name a file or directory that exists, below /",
                    path.display()
                ))
            })?;
            if !real.starts_with(base.repository()) {
                let is_trusted = std::path::absolute(path).is_ok_and(|it| self.finder.resolve_trusted(&it).is_some());
                if options.distrusts_checkout && !is_trusted {
                    let cause = "a link in the checkout leads out of it; name the real path";
                    return Err(SandboxError::config(format!("cannot expose {}: {cause}", path.display())));
                }
                self.show(&real);
                exposed.push(real);
            }
        }
        Ok(exposed)
    }

    fn add_toolchains(&mut self, toolchains: &BTreeSet<PathBuf>, exposed: &[PathBuf]) {
        for path in toolchains {
            let holder = &self.mounts[holder(&self.mounts, path)];
            // An overlay cannot write below a directory of a user who is not mapped, so what is ours gets its own.
            let needs_own = !rustix::process::geteuid().is_root() && is_ours(path) && !is_ours(&holder.target);
            let is_in_hidden_home =
                path.starts_with(self.finder.home()) && !holder.target.starts_with(self.finder.home());
            if !self.shows_host(path) || needs_own || is_in_hidden_home {
                self.show(path);
            }
            if !SYSTEM.split_whitespace().any(|system| path == Path::new(system)) {
                self.mask(path, secrets::CREDENTIAL_NAMES, exposed);
                self.mask(path, REDACTED, exposed);
            }
        }
    }

    /// Comes last, since how a directory is hidden depends on whether anything is mounted in it.
    fn narrow_opt(&mut self, toolchains: &BTreeSet<PathBuf>, exposed: &[PathBuf], home: &Path, options: &Options) {
        let top = Path::new(OPT).canonicalize().ok();
        let Some(top) = top.filter(|top| !exposed.iter().any(|path| top.starts_with(path))) else { return };
        let is_used = |directory: &Path| {
            let named = Path::new(OPT).join(directory.strip_prefix(&top).unwrap_or(directory));
            let mut known = toolchains.iter().chain(self.finder.links().keys());
            known.any(|path| path.starts_with(directory))
                || options.commands.iter().chain(&options.setup).any(|it| it.contains(&*named.to_string_lossy()))
        };
        let shown = toolchains.iter().chain(exposed).map(PathBuf::as_path).collect();
        let cache = secrets::DecisionCache::open(&home.join("bases"));
        let private = opt::Search { shown, cache: &cache, is_used: &is_used }.private_paths(&top);
        cache.save();
        for path in private {
            if self.shows_host(&path) {
                let has_mounts = self.mounts.iter().any(|mount| mount.target.starts_with(&path));
                self.add(&path, if has_mounts { Source::Private } else { Source::StandIn });
            }
        }
    }

    fn show(&mut self, path: &Path) {
        self.add(path, if path.is_dir() { Source::Layered } else { Source::ReadOnly });
    }

    fn mask(&mut self, directory: &Path, names: &str, exposed: &[PathBuf]) {
        for path in names.split_whitespace().filter_map(|name| directory.join(name).canonicalize().ok()) {
            // These names also belong to harmless directories: a Python environment, a package of settings.
            let is_harmless = path.is_dir() && (names == REDACTED || path.ends_with(".env"));
            if !is_harmless && self.shows_host(&path) && !exposed.iter().any(|exposed| exposed.starts_with(&path)) {
                self.add(&path, Source::StandIn);
            }
        }
    }
}

fn is_ours(path: &Path) -> bool {
    rustix::fs::stat(path).is_ok_and(|stat| stat.st_uid == rustix::process::geteuid().as_raw())
}
