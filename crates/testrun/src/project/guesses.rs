//! Takes a package's files, and gives commands that it may need. They are too unsure to be run unasked, and are only shown.

use super::{MAKEFILES, Project};

const TEST_SCRIPTS: &str = "scripts/test scripts/test.sh script/test bin/test test.sh run_tests.sh run-tests.sh \
    runtests.sh tests/run.sh test/run.sh";
const BUILD_SCRIPTS: &str = "scripts/build scripts/build.sh script/build build.sh";

/// A file, and the command that it suggests. The first that fits is taken.
type Signs = &'static [(&'static str, &'static str)];

const TESTS: Signs = &[
    ("justfile", "just test"),
    ("Taskfile.yml", "task test"),
    ("noxfile.py", "nox"),
    ("mix.exs", "mix test"),
    ("Package.swift", "swift test"),
    ("build.zig", "zig build test"),
    ("build.sbt", "sbt test"),
    ("MODULE.bazel", "bazel test //..."),
];
const INSTALLS: Signs = &[
    ("pnpm-lock.yaml", "pnpm install"),
    ("yarn.lock", "yarn install"),
    ("package-lock.json", "npm ci"),
    ("package.json", "npm install"),
    ("poetry.lock", "poetry install"),
    ("Gemfile", "bundle install"),
    ("composer.json", "composer install"),
    ("go.mod", "go mod download"),
    ("Cargo.toml", "cargo fetch"),
];

impl Project {
    /// What may run the tests of the package in `top`, where no runner was detected.
    pub fn guess_test(&self, top: &str) -> Option<String> {
        let package = self.within(top);
        package.first_script(TEST_SCRIPTS).or_else(|| package.first_sign(TESTS))
    }

    /// What may make the files that its tests lack, beyond [`Project::builds`].
    pub fn guess_build(&self, top: &str) -> Option<String> {
        let package = self.within(top);
        let has_script = package.package_json("").is_some_and(|it| it["scripts"]["build"].is_string());
        let by_npm = (has_script && self.builds(top).is_empty()).then(|| "npm run build".into());
        let by_make = || MAKEFILES.iter().any(|name| package.has(name)).then(|| "make".into());
        package.first_script(BUILD_SCRIPTS).or(by_npm).or_else(by_make)
    }

    /// What may install its dependencies.
    pub fn guess_install(&self, top: &str) -> Option<String> {
        let package = self.within(top);
        package.first_sign(INSTALLS).or_else(|| {
            let list = ["requirements-dev.txt", "requirements.txt"].into_iter().find(|name| package.has(name));
            let is_installable = package.has("pyproject.toml") || package.has("setup.py");
            let what = list.map(|name| format!("-r {name}")).or_else(|| is_installable.then(|| "-e .".into()))?;
            let python = package.python();
            // The system's Python refuses packages, though here they land only in the sandbox.
            let leave = if python == "python3" { "PIP_BREAK_SYSTEM_PACKAGES=1 " } else { "" };
            Some(format!("{leave}{python} -m pip install {what}"))
        })
    }

    fn first_script(&self, paths: &str) -> Option<String> {
        paths.split_whitespace().find(|path| self.has(path)).map(|path| format!("./{path}"))
    }

    fn first_sign(&self, signs: Signs) -> Option<String> {
        signs.iter().find(|(file, _)| self.has(file)).map(|(_, command)| command.to_string())
    }
}
