//! Takes a path, and says what its name and its directories suggest about secrets.

use super::Untracked;
use crate::file_kind::{self, is_among, words};
use crate::names;

const INSTALLED_DIRECTORIES: &str = "node_modules site-packages dist-packages bower_components .pnpm-store Pods _deps";
const INSTALLED_PATHS: &[&str] = &[
    "vendor/bundle",
    "pkg/mod",
    ".m2/repository",
    "registry/src",
    ".yarn/releases",
    ".yarn/unplugged",
    ".terraform/modules",
];
const INSTALLED_MARKERS: &[&str] = &["conda-meta", ".cargo-checksum.json", "modules.txt", "autoload.php"];
const CACHE_MARKERS: &[&str] = &["CACHEDIR.TAG", ".rustc_info.json"];

/// Files that hold nothing but secrets, whatever is in them now.
const SECRET_FILES: &str = "netrc npmrc pypirc pgpass htpasswd git-credentials dev.vars id_rsa id_ecdsa id_ed25519";
const SECRET_EXTENSIONS: &str = "key p8 p12 pfx ppk jks keystore kdbx keytab tfvars tfstate ovpn secret token";
const SECRET_WORDS: &str =
    "secret secrets credential credentials creds password passwords passwd apikey apikeys kubeconfig mnemonic";
/// These suggest secrets only at the end of a name: `api_key.txt`, but not `key_codes.txt`.
const SECRET_LAST_WORDS: &str = "env token key keys pass auth cookies";
const SECRET_DIRECTORIES: &str =
    "secrets .secrets credentials .credentials .aws .ssh .gnupg .kube .azure .gcloud .envs";
const SETTINGS_EXTENSIONS: &str = "json yaml yml toml ini cfg cnf conf config properties txt xml csv plist local";
const TEMPLATE_WORDS: &str = "example sample template dist schema";

/// Who made the files in a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Area {
    User,
    /// A build tool, which names its files after packages such as `aws-credential-types`.
    Cache,
    /// A package manager. Packages bring keys for their own tests, and checksums that a change would break.
    Installed,
}

impl Area {
    /// The area of `directory`, whose parent is in this one. `holds` says whether it has an entry of some name.
    pub fn enter(self, directory: &str, holds: impl Fn(&str) -> bool) -> Area {
        if self == Area::Installed
            || is_among(names::file_name(directory), INSTALLED_DIRECTORIES)
            || INSTALLED_PATHS.iter().any(|path| directory.ends_with(path))
            || INSTALLED_MARKERS.iter().any(|marker| holds(marker))
        {
            Area::Installed
        } else if CACHE_MARKERS.iter().any(|marker| holds(marker)) {
            Area::Cache
        } else {
            self
        }
    }
}

/// Whether the name alone settles it. A backup or an editor's copy of such a file counts too.
pub(crate) fn is_secret_name(path: &str) -> bool {
    let name = names::file_name(path).trim_matches(['#', '~']).to_ascii_lowercase();
    let is_environment =
        name.ends_with(".env") || [".env.", "..env.", ".env-", ".env_", ".envrc"].iter().any(|it| name.starts_with(it));
    let bare = name.trim_start_matches(['.', '_']);
    let is_known =
        is_among(bare, SECRET_FILES) || name.starts_with('.') && is_among(file_kind::split(bare).0, SECRET_FILES);
    (is_environment || is_known) && !is_template(&name)
}

/// Whether the name or a directory says that the file is for secrets.
pub(super) fn suggests_secrets(Untracked { path, is_ignored, area }: Untracked) -> bool {
    let name = names::file_name(path);
    if area != Area::User || is_template(name) || name.ends_with(".pub") || name.starts_with(".git") {
        return false;
    }
    let (stem, extension) = file_kind::split(name.trim_start_matches('.'));
    let is_named = words(stem).any(|word| is_among(word, SECRET_WORDS))
        || is_ignored && words(stem).next_back().is_some_and(|word| is_among(word, SECRET_LAST_WORDS));
    let is_settings = || extension.is_empty() || name.split('.').skip(1).any(|it| is_among(it, SETTINGS_EXTENSIONS));
    // A new fixture, page or translation about passwords is no secret, and only its content could make it one.
    let is_in = |list| names::parents(path).any(|it| words(it).any(|word| is_among(word, list)));
    let is_work =
        || !is_ignored && is_in("test tests testdata fixtures spec docs locale locales i18n l10n lang translations");
    (name.split('.').skip(1).any(|part| is_among(part, SECRET_EXTENSIONS))
        || is_named && (is_settings() || file_kind::FileKind::of(path).is_source())
        || names::parents(path).any(|directory| is_among(names::file_name(directory), SECRET_DIRECTORIES)))
        && !is_work()
}

/// A cache has thousands of files, of which only copies of settings could hold a secret.
pub(super) fn is_worth_reading(Untracked { path, area, .. }: Untracked) -> bool {
    let extension = file_kind::split(path).1;
    area == Area::User || extension != "json" && is_among(extension, SETTINGS_EXTENSIONS)
}

fn is_template(name: &str) -> bool {
    name.split('.').skip(1).any(|part| is_among(part, TEMPLATE_WORDS))
}
