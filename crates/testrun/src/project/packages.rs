//! The packages of a repository, each a directory with a manifest, and how each is built before its tests.

use std::collections::BTreeSet;

use offshoot_syntax::Family;
use offshoot_syntax::paths::{directory, file_name, join};
use offshoot_syntax::shell::quote;

use super::Project;

/// Where a package's build script puts what other code imports.
const OUTPUT_DIRECTORIES: [&str; 4] = ["dist", "build", "lib", "out"];

fn family_of_manifest(name: &str) -> Option<Family> {
    Some(match name {
        "pyproject.toml" | "setup.py" | "setup.cfg" => Family::Python,
        "package.json" => Family::JavaScript,
        "Cargo.toml" => Family::Rust,
        "go.mod" => Family::Go,
        "pom.xml" | "build.gradle" | "build.gradle.kts" => Family::Jvm,
        "composer.json" => Family::Php,
        "CMakeLists.txt" => Family::C,
        "Makefile.PL" | "Build.PL" | "cpanfile" | "dist.ini" => Family::Perl,
        _ if name == "Gemfile" || name.ends_with(".gemspec") => Family::Ruby,
        _ => return None,
    })
}

/// Whether a file of this name makes its directory a package.
pub fn is_manifest(name: &str) -> bool {
    family_of_manifest(name).is_some()
}

/// A command that must run before the tests can see an edit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build {
    /// To be run at the repository's root.
    pub command: String,
    /// It builds extension modules, so it is needed only after an edit to compiled code.
    pub is_for_extensions: bool,
}

impl Project {
    fn files_under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a String, &'a u64)> {
        self.files.range(prefix.to_owned()..).take_while(move |(path, _)| path.starts_with(prefix))
    }

    fn manifests<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, Family)> {
        self.files_under(prefix).filter_map(|(path, _)| Some((directory(path), family_of_manifest(file_name(path))?)))
    }

    /// The directory of every package, but for those that are the data of tests.
    pub fn packages(&self) -> BTreeSet<&str> {
        self.manifests("")
            .map(|(top, _)| top)
            .filter(|top| !offshoot_syntax::is_test_path(&format!("{top}/_")))
            .collect()
    }

    /// One directory as a project of its own.
    ///
    /// Where it has no manifest of a language, the files of that language in packages further down are left to those.
    pub(crate) fn within(&self, top: &str) -> Project {
        let prefix = if top.is_empty() { String::new() } else { format!("{top}/") };
        let manifests: BTreeSet<_> = self.manifests(&prefix).collect();
        let is_anothers = |path: &str| {
            let mut above = std::iter::successors(Some(directory(path)), |it| (!it.is_empty()).then(|| directory(it)));
            Family::of(path).is_some_and(|family| {
                !manifests.contains(&(top, family)) && above.any(|it| manifests.contains(&(it, family)))
            })
        };
        let own = self.files_under(&prefix).filter(|(path, _)| !is_anothers(path));
        Project {
            root: join(&self.root, top),
            on_host: self.on_host,
            base: self.base.join(top),
            depth: prefix.matches('/').count(),
            known_tests: Default::default(),
            files: own.map(|(path, size)| (path[prefix.len()..].to_owned(), *size)).collect(),
        }
    }

    /// The conventional builds of the package in `top`: extension modules, a `build` script and CMake.
    pub fn builds(&self, top: &str) -> Vec<Build> {
        let package = self.within(top);
        let builds = [(package.extensions(), true), (package.build_script(), false), (package.cmake(), false)];
        let build = |(command, is_for_extensions): (Option<String>, _)| {
            Some(Build { command: Project::in_directory(top, &command?), is_for_extensions })
        };
        builds.into_iter().filter_map(build).collect()
    }

    /// A command that is typed in `top`, as it is run from the repository's root.
    pub fn in_directory(top: &str, command: &str) -> String {
        if top.is_empty() { command.to_owned() } else { format!("cd {} && {command}", quote(top)) }
    }

    fn extensions(&self) -> Option<String> {
        let (python, settings) = (self.python(), self.text("pyproject.toml"));
        let declared = self.text("setup.py") + &settings;
        if settings.contains("\"maturin\"") {
            return Some(format!("{python} -m maturin develop --offline --skip-install"));
        }
        let start = if self.has("setup.py") { "setup.py" } else { "-c 'import setuptools; setuptools.setup()'" };
        let has_some = ["ext_modules", "ext-modules", "rust_extensions"].iter().any(|word| declared.contains(word));
        // Without `--force`, an edit to a header goes unnoticed.
        has_some.then(|| format!("{python} {start} -q build_ext --inplace --force"))
    }

    fn build_script(&self) -> Option<String> {
        let package = self.package_json("")?;
        package["scripts"]["build"].as_str()?;
        let entries = format!("{}{}{}", package["main"], package["exports"], package["bin"]);
        let tests = self.paths().filter(|path| offshoot_syntax::is_test_path(path) && Family::of(path).is_some());
        let imports: String = tests.take(200).map(|path| self.text(path)).collect();
        let is_imported = |name: &&str| entries.contains(&format!("{name}/")) || imports.contains(&format!("./{name}"));
        OUTPUT_DIRECTORIES.iter().any(is_imported).then(|| "npm run build".into())
    }

    fn cmake(&self) -> Option<String> {
        let build = self.cmake_build_directory()?;
        let is_configured = self.has_ignored(&format!("{build}/CMakeCache.txt"));
        Some(format!("{}cmake --build {build}", if is_configured { "" } else { "cmake -S . -B build && " }))
    }

    /// Where a CMake project with tests is built, or is to be.
    pub(crate) fn cmake_build_directory(&self) -> Option<&'static str> {
        let lists = self.text("CMakeLists.txt").to_ascii_lowercase();
        let has_tests = lists.contains("project") && (lists.contains("enable_testing") || lists.contains("ctest"));
        let mut usual = ["build", "_build", "out/build", "build/debug", "cmake-build-debug"].into_iter();
        has_tests.then(|| usual.find(|name| self.has_ignored(&format!("{name}/CMakeCache.txt"))).unwrap_or("build"))
    }

    /// The project's own Python environment, or else the Python on `PATH`.
    pub(crate) fn python(&self) -> String {
        if !self.on_host {
            return "python3".into();
        }
        let configuration = |name: &str| self.find_upwards(&format!("{name}/pyvenv.cfg"));
        let environments = [".venv", "venv", "env", ".env"].into_iter().filter_map(configuration);
        let of_tox = || {
            let listing = std::fs::read_dir(std::path::Path::new(&self.root).join(".tox")).ok()?.flatten();
            let names =
                listing.filter_map(|entry| entry.file_name().into_string().ok()).filter(|it| it.starts_with("py"));
            names.filter_map(|name| configuration(&format!(".tox/{name}"))).max()
        };
        let is_activated = std::env::var_os("VIRTUAL_ENV").is_some();
        let is_installed = |program| {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|it| it.join(program).exists())
        };
        let uses_poetry = self.has("poetry.lock") || self.text("pyproject.toml").contains("[tool.poetry");
        match environments.min_by_key(|path| path.matches("../").count()).or_else(|| of_tox().filter(|_| !is_activated))
        {
            Some(found) => quote(&format!("{}/bin/python", directory(&found))).into_owned(),
            None if uses_poetry && !is_activated && is_installed("poetry") => "poetry run python".into(),
            None => "python3".into(),
        }
    }
}
