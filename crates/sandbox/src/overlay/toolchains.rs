//! Finds the compilers, interpreters and package caches that a project's commands are likely to need.
//!
//! Anyone may have written what git tracks, so no tracked link or setting makes a path outside the checkout visible.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;

use crate::base::{self, Base};
use crate::environment::{CERTIFICATES, Environment, TOOLCHAIN_PATHS};
use crate::{Options, checkout, files, names};

/// Where installers put toolchains and caches, under the home directory.
const IN_HOME: &str = ".cargo .rustup .pyenv .virtualenvs .conda/envs .conda/pkgs miniconda3 anaconda3 miniforge3 \
    mambaforge micromamba .nvm .volta .bun .deno .npm/_cacache .yarn/berry go/pkg .m2 .gradle .sdkman .ivy2/cache \
    .rbenv .rvm .gem .nuget/packages .dotnet .ghcup .stack .opam .asdf .local/lib .local/pipx .local/share/uv \
    .local/share/pipx .local/share/virtualenvs .local/share/hatch .local/share/pnpm .local/share/fnm .local/share/mise \
    .local/share/gem .cache/pip .cache/uv .cache/pypoetry .cache/go-build .cache/yarn .cache/node .cache/coursier \
    .cache/ms-playwright .config/go/env .tool-versions .config/mise/config.toml .local/state/mise .cache/mise \
    .local/share/pypoetry .config/pypoetry/config.toml .cache/composer/files .conda/environments.txt";

/// The directory above `bin` is shown whole if it holds one of these: Python, conda, Java, Go, Maven.
const INSTALLATION_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta", "lib/modules", "jre", "pkg/tool", "bin/m2.conf"];
/// Otherwise only these are shown with `bin`, since it could be anybody's project.
const BESIDE_PROGRAMS: &[&str] = &["lib", "lib64", "libexec", "include", "share"];

/// These hold everyone's files or sockets, whatever variable points at them.
const SHARED_PLACES: &[&str] = &["/tmp", "/var/tmp", "/var/lib", "/home", "/srv", "/mnt", "/media"];
const KERNEL_PLACES: &[&str] = &["/proc", "/sys", "/dev", "/run"];
const PRIVATE_IN_HOME: &[&str] = &[".local/share", ".config", ".cache"];
const MAX_LINKS: usize = 40;

pub(super) struct Finder<'a> {
    base: &'a Base,
    repository: &'a Path,
    home: PathBuf,
    distrusts_checkout: bool,
    /// What the checkout tracks, if the base is another commit.
    tracked_now: HashSet<PathBuf>,
    /// The state directory, and the files that it records patches to have written, read if they are needed.
    state: &'a Path,
    patched: OnceCell<HashSet<PathBuf>>,
    /// Real paths that only a distrusted link or file asked for.
    refused: BTreeSet<PathBuf>,
    found: BTreeSet<PathBuf>,
    /// The links that lead to what was found. They must exist in the sandbox too.
    links: BTreeMap<PathBuf, PathBuf>,
    visited: BTreeSet<PathBuf>,
    /// Paths that are known to be no links. Thousands of programs share a few directories.
    plain: HashSet<OsString>,
}

impl<'a> Finder<'a> {
    pub fn new(base: &'a Base, home: &Path, state: &'a Path, options: &Options) -> Self {
        let mut finder = Self {
            base,
            repository: base.repository(),
            home: home.to_owned(),
            distrusts_checkout: options.distrusts_checkout,
            tracked_now: options.commit.iter().flat_map(|_| base::tracked_paths(base.repository())).collect(),
            state,
            patched: OnceCell::new(),
            refused: BTreeSet::new(),
            found: BTreeSet::new(),
            links: BTreeMap::new(),
            visited: BTreeSet::new(),
            plain: HashSet::new(),
        };
        finder.home = finder.resolve(home).unwrap_or_else(|| home.to_owned());
        finder
    }

    /// The real path of the user's home directory.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn links(&self) -> &BTreeMap<PathBuf, PathBuf> {
        &self.links
    }

    pub fn refused(&self) -> impl Iterator<Item = &PathBuf> {
        self.refused.iter().filter(|path| self.may_be_shown(path))
    }

    /// The real path of something that exists. Notes each link on the way.
    pub fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        self.follow_links(path, false)
    }

    /// The same, unless a link on the way is distrusted.
    pub fn resolve_trusted(&mut self, path: &Path) -> Option<PathBuf> {
        self.follow_links(path, true)
    }

    fn follow_links(&mut self, path: &Path, only_trusted: bool) -> Option<PathBuf> {
        let mut path = Some(path.to_owned()).filter(|path| path.is_absolute() && path.exists())?;
        'restart: for _ in 0..MAX_LINKS {
            let (mut real, mut parts) = (PathBuf::new(), path.components());
            while let Some(part) = parts.next() {
                if part == Component::ParentDir {
                    real.pop();
                    continue;
                }
                let next = real.join(part);
                if !self.plain.contains(next.as_os_str())
                    && let Ok(destination) = fs::read_link(&next)
                {
                    if only_trusted && self.is_distrusted(&next) {
                        self.refused.extend(path.canonicalize());
                        return None;
                    }
                    path = real.join(&destination).components().chain(parts).collect();
                    self.links.insert(next, destination);
                    continue 'restart;
                }
                self.plain.insert(next.clone().into());
                real = next;
            }
            return Some(real);
        }
        None
    }

    /// Real paths outside the repository, each before those inside it.
    pub fn find(&mut self, environment: &Environment, commands: &[String]) -> BTreeSet<PathBuf> {
        let paths_in = |name: &str| environment.get(name).map(|value| std::env::split_paths(value).collect::<Vec<_>>());
        for name in IN_HOME.split_whitespace() {
            let found = self.resolve_trusted(&self.home.join(name));
            self.found.extend(found.filter(|path| !path.starts_with(self.repository) && !self.home.starts_with(path)));
        }
        for name in TOOLCHAIN_PATHS.split_whitespace().chain(CERTIFICATES.split_whitespace()) {
            for path in paths_in(name).unwrap_or_default() {
                // The rest of a GOPATH is the user's other projects.
                self.add_installation(&if name == "GOPATH" { path.join("pkg") } else { path });
            }
        }
        for directory in paths_in("PATH").unwrap_or_default() {
            self.add_programs(&directory);
        }
        for environment in self.base.virtual_environments() {
            self.add_installation(&self.repository.join(environment));
        }
        let words = commands.iter().flat_map(|command| command.split([' ', '\t', '\n', ';', '&', '|', '(', '=', ':']));
        let quoted = commands.iter().flat_map(|command| shlex::split(command).unwrap_or_default());
        for word in words.map(str::to_owned).chain(quoted).filter(|word| word.contains("/bin")) {
            self.add_named(&word);
        }
        self.add_python_paths(&self.home.join(".local"));
        self.add_build_directories();
        std::mem::take(&mut self.found)
    }

    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.resolve_trusted(path)?;
        if self.may_be_shown(&real) {
            self.found.insert(real.clone());
        }
        Some(real)
    }

    fn may_be_shown(&self, real: &Path) -> bool {
        !real.starts_with(self.repository) && !self.is_too_broad(real) && (real.is_dir() || real.is_file())
    }

    /// Whether someone other than the user may have written the link or file at this real place.
    fn is_distrusted(&self, place: &Path) -> bool {
        place.strip_prefix(self.repository).is_ok_and(|inside| {
            self.distrusts_checkout
                || self.base.tracks(&names::from_path(inside))
                || inside.ancestors().any(|it| self.tracked_now.contains(it))
                || self.patched.get_or_init(|| checkout::patched_paths(self.state, self.repository)).contains(inside)
        })
    }

    /// Whether `file` may make `path` visible by naming it.
    fn may_name(&mut self, file: &Path, path: &Path) -> bool {
        let is_trusted = self.resolve_trusted(file).is_some_and(|real| !self.is_distrusted(&real));
        if !is_trusted && path.is_absolute() {
            self.refused.extend(path.canonicalize());
        }
        is_trusted
    }

    fn is_too_broad(&self, path: &Path) -> bool {
        SHARED_PLACES.iter().any(|shared| Path::new(shared).starts_with(path))
            || KERNEL_PLACES.iter().any(|place| path.starts_with(place))
            || PRIVATE_IN_HOME.iter().any(|private| self.home.join(private).starts_with(path))
            || (self.repository.starts_with(path) && !is_installation(path))
    }

    fn add_installation(&mut self, path: &Path) {
        if let Some(real) = self.add(path).filter(|real| is_installation(real)) {
            self.add_programs(&real.join("bin"));
        }
    }

    /// A directory of programs, the installation around it, and the programs that its links lead to.
    fn add_programs(&mut self, directory: &Path) {
        let Some(directory) = self.add(directory).filter(|real| self.visited.insert(real.clone())) else { return };
        if let Some(prefix) = directory.parent().filter(|_| is_bin(&directory)) {
            if is_installation(prefix) {
                self.add(prefix);
            } else if !self.is_too_broad(prefix) {
                BESIDE_PROGRAMS.iter().for_each(|name| drop(self.add(&prefix.join(name))));
            }
            self.add_python_paths(prefix);
        }
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let is_outside = |program: &PathBuf| program.is_file() && !program.starts_with("/usr");
            let Some(program) = self.resolve_trusted(&link.path()).filter(is_outside) else { continue };
            match program.parent().filter(|parent| is_bin(parent)) {
                Some(parent) => self.add_programs(parent),
                None => drop(self.add(&program)),
            }
        }
    }

    /// A word of one of the user's commands, such as `~/envs/app/bin/python`.
    fn add_named(&mut self, word: &str) {
        let word = word.trim_matches(['"', '\'']);
        let in_home = word.strip_prefix("~/").or(word.strip_prefix("$HOME/"));
        let path = in_home.map_or_else(|| self.repository.join(word), |rest| self.home.join(rest));
        if let Some(directory) = path.ancestors().take(2).find(|path| is_bin(path)) {
            self.add_programs(directory);
        }
    }

    /// The interpreter that an environment was made from, and the sources of its editable installs.
    fn add_python_paths(&mut self, prefix: &Path) {
        let config = prefix.join("pyvenv.cfg");
        if let Some(interpreters) = setting(&config, "home").filter(|it| self.may_name(&config, it.as_ref())) {
            self.add_programs(interpreters.as_ref());
        }
        let versions = files::list(&prefix.join("lib")).filter(|path| name_of(path).starts_with("python"));
        let packages = versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)));
        for file in packages.flat_map(|directory| files::list(&directory)) {
            let name = name_of(&file);
            let is_finder = name.starts_with("__editable__") && name.ends_with(".py");
            if is_finder || name.ends_with(".pth") || name.ends_with(".egg-link") {
                for path in text_of(&file).split(['\n', '\r', '\'', '"']).filter(|piece| piece.starts_with('/')) {
                    if self.may_name(&file, path.as_ref()) {
                        self.add(path.as_ref()).or_else(|| self.add(format!("{path}.py").as_ref()));
                    }
                }
            }
        }
    }

    /// Build output and dependencies that the project keeps outside its checkout.
    fn add_build_directories(&mut self) {
        for name in ["node_modules", "target"] {
            self.add(&self.repository.join(name));
        }
        for owner in [self.repository.to_owned(), self.home.clone()] {
            let config = owner.join(".cargo/config.toml");
            for path in ["target-dir", "build-dir"].iter().filter_map(|name| Some(owner.join(setting(&config, name)?)))
            {
                if self.may_name(&config, &path) || !self.distrusts_checkout && self.was_built_in(&path) {
                    self.add(&path);
                }
            }
        }
    }

    /// Whether Cargo has built this checkout there. Its `.d` files list each program's sources.
    fn was_built_in(&self, directory: &Path) -> bool {
        let source = format!(" {}/", self.repository.display());
        let mut outputs = ["debug", "release"].iter().flat_map(|profile| files::list(&directory.join(profile)));
        outputs.any(|file| name_of(&file).ends_with(".d") && text_of(&file).contains(&source))
    }
}

fn is_installation(path: &Path) -> bool {
    path != Path::new("/") && INSTALLATION_MARKERS.iter().any(|marker| path.join(marker).exists())
}

fn is_bin(path: &Path) -> bool {
    path.ends_with("bin") || path.ends_with("sbin")
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Empty unless it is a regular file.
fn text_of(file: &Path) -> String {
    files::read_regular(file).unwrap_or_default().to_str_lossy().into_owned()
}

/// The value on a line `name = value`.
fn setting(file: &Path, name: &str) -> Option<String> {
    let text = text_of(file);
    let value = text.lines().find_map(|line| line.split_once('=').filter(|(key, _)| key.trim() == name))?.1;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}
