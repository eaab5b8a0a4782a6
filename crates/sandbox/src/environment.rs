//! Takes the options, and gives the variables that commands get: an allow-list, so that no key reaches them.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::error::Result;
use crate::options::Purpose;
use crate::{Options, SandboxError};

pub(crate) type Environment = BTreeMap<String, OsString>;

/// Nothing may wait for a person, or colour its output.
const UNATTENDED: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("PIP_PROGRESS_BAR", "off"),
    // Output that is still in a buffer would be lost at a timeout.
    ("PYTHONUNBUFFERED", "1"),
];

/// Without these, package managers retry for minutes before they use their caches, and `uv run` rebuilds
/// an environment that is ready.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
    ("PIP_RETRIES", "0"),
    ("npm_config_offline", "true"),
    ("MISE_OFFLINE", "1"),
];

/// Variables whose values are paths of toolchains, their caches or their settings.
pub(crate) const TOOLCHAIN_PATHS: &str = "VIRTUAL_ENV CONDA_PREFIX MAMBA_ROOT_PREFIX PYENV_ROOT PYTHONPATH PYTHONHOME \
    PYTHONUSERBASE UV_CACHE_DIR UV_PYTHON_INSTALL_DIR UV_PROJECT_ENVIRONMENT PIP_CACHE_DIR CARGO_HOME RUSTUP_HOME \
    CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR CARGO_BUILD_BUILD_DIR NVM_DIR NODE_PATH VOLTA_HOME PNPM_HOME BUN_INSTALL \
    DENO_DIR FNM_DIR GOROOT GOPATH GOMODCACHE GOCACHE JAVA_HOME M2_HOME MAVEN_HOME GRADLE_HOME GRADLE_USER_HOME \
    SDKMAN_DIR ANDROID_HOME GEM_HOME GEM_PATH RBENV_ROOT BUNDLE_PATH DOTNET_ROOT NUGET_PACKAGES ASDF_DIR ASDF_DATA_DIR \
    MISE_DATA_DIR MISE_STATE_DIR POETRY_VIRTUALENVS_PATH POETRY_CACHE_DIR CONDA_ENVS_PATH COREPACK_HOME \
    PERL5LIB LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH PKG_CONFIG_PATH \
    CMAKE_PREFIX_PATH CUDA_HOME PLAYWRIGHT_BROWSERS_PATH";

/// Variables that choose a toolchain or change what it builds. Dropping one would make a warm build stale.
const SETTINGS: &str = "PATH HOME USER LOGNAME LANG LANGUAGE TZ CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS \
    PYENV_VERSION CONDA_DEFAULT_ENV PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8 DJANGO_SETTINGS_MODULE \
    RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL RUSTFLAGS RUSTDOCFLAGS RUSTC RUSTC_WRAPPER RUSTC_BOOTSTRAP RUST_BACKTRACE \
    CARGO_INCREMENTAL CARGO_BUILD_TARGET CARGO_BUILD_JOBS CARGO_BUILD_RUSTFLAGS CARGO_ENCODED_RUSTFLAGS NODE_ENV \
    NODE_OPTIONS GOFLAGS GOTOOLCHAIN GO111MODULE CGO_ENABLED RBENV_VERSION MISE_TRUSTED_CONFIG_PATHS MISE_ENV \
    UV_PYTHON UV_FROZEN POETRY_VIRTUALENVS_IN_PROJECT POETRY_VIRTUALENVS_CREATE";
const SETTING_PREFIXES: &[&str] = &["LC_", "CARGO_PROFILE_"];

/// Variables that name certificate files, needed only with network.
pub(crate) const CERTIFICATES: &str =
    "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO";

/// Addresses of proxies and mirrors, needed only with network.
const ROUTES: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX NPM_CONFIG_REGISTRY GOPROXY";

pub(crate) fn check_names(names: &[String]) -> Result<()> {
    match names.iter().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        None => Ok(()),
        Some(name) => Err(SandboxError::config(format!(
            "--env takes a variable's name, not its value; export it, then pass `--env {}`",
            name.split(['=', '\0']).next().filter(|name| !name.is_empty()).unwrap_or("NAME")
        ))),
    }
}

fn from_host<'a>(names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = (String, OsString)> {
    names.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)))
}

/// The variables that describe this machine's toolchains. None is secret, so they may be stored.
pub(crate) fn of_host() -> Environment {
    let mut environment: Environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
        .chain(from_host(SETTINGS.split_whitespace().chain(TOOLCHAIN_PATHS.split_whitespace())))
        .collect();
    environment.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
    environment
}

/// The variables that every backend sets, on top of those of the host or the image. They may be secret.
pub(crate) fn for_commands(options: &Options, purpose: Purpose) -> Environment {
    let fixed = |(name, value): &(&str, &str)| ((*name).to_owned(), OsString::from(value));
    let mut environment: Environment = UNATTENDED.iter().map(fixed).collect();
    if options.network || purpose == Purpose::Setup {
        // An address may hold a password, which the user's own command may see and a model's may not.
        let is_safe = |value: &OsString| purpose == Purpose::Setup || !value.as_encoded_bytes().contains(&b'@');
        environment.extend(from_host(ROUTES.split_whitespace()).filter(|(_, value)| is_safe(value)));
    } else {
        environment.extend(OFFLINE.iter().map(fixed));
        // uv files its cache and its lock by index, so it needs the same one offline.
        environment.extend(
            from_host(["UV_INDEX_URL", "UV_DEFAULT_INDEX"]).filter(|(_, it)| !it.as_encoded_bytes().contains(&b'@')),
        );
    }
    environment.extend(from_host(options.env.iter().map(String::as_str)));
    environment
}

/// This machine's certificate settings, for backends that show its files.
pub(crate) fn certificates() -> Environment {
    from_host(CERTIFICATES.split_whitespace()).collect()
}
