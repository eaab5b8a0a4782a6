//! Names the machine's own credential files, and gives a toolchain's settings without the credentials in them.

use std::path::Path;

/// Names that hold credentials in a home directory or a toolchain's.
pub(crate) const CREDENTIAL_NAMES: &str = "credentials credentials.toml credentials.json auth.json .env .envrc .netrc \
    .npmrc .yarnrc .yarnrc.yml .pypirc .condarc .git-credentials .pgpass pip.conf etc/npmrc gradle.properties \
    init.gradle init.d settings-security.xml .ssh .gnupg .aws .azure .kube .docker";

/// Parts of `/etc` that root could read by owning them, or that may hold a registry's password.
pub(crate) const SYSTEM_SECRETS: &str = "shadow shadow- gshadow gshadow- security/opasswd ssh ssl/private pki/tls/private \
    sudoers sudoers.d krb5.keytab environment apt/auth.conf apt/auth.conf.d NetworkManager/system-connections wireguard \
    letsencrypt kubernetes rancher docker credstore credstore.encrypted";

pub(crate) fn is_secret_setting(name: &str) -> bool {
    let name = name.to_lowercase();
    ["token", "password", "secret", "auth", "key", "credential"].iter().any(|word| name.contains(word))
}

/// Turns `https://user:password@host/path` into `https://host/path`, wherever it is in `text`.
pub(crate) fn without_url_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(['/', ' ', '"', '\'', '<', '\n']).next().unwrap_or_default();
        result += "://";
        result += &piece[authority.rfind('@').map_or(0, |at| at + 1)..];
    }
    result
}

/// What commands see in place of a toolchain's settings file that builds depend on, but that may hold credentials.
pub(crate) fn redacted(path: &Path, text: &str) -> String {
    let kept: String = if path.extension().is_some_and(|extension| extension == "xml") {
        // Maven trusts a cached artifact only if the mirror that it came from is still configured.
        let element = |name: &str| {
            let (open, close) = (format!("<{name}>"), format!("</{name}>"));
            text.split_once(&open).and_then(|(_, rest)| rest.split_once(&close)).map(|(body, _)| open + body + &close)
        };
        format!(
            "<settings>{}</settings>\n",
            ["localRepository", "mirrors"].into_iter().filter_map(element).collect::<String>()
        )
    } else {
        let is_secret = |line: &&str| line.rsplit_once('=').is_some_and(|(name, _)| is_secret_setting(name));
        text.split_inclusive('\n').filter(|line| !is_secret(line)).collect()
    };
    without_url_credentials(&kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redaction_keeps_what_builds_need() {
        let cargo = "[build]\njobs = 2\n[registry]\ntoken = \"abc==\"\nindex = \"https://me:pw@host/a@b\"\n";
        let expected = "[build]\njobs = 2\n[registry]\nindex = \"https://host/a@b\"\n";
        assert_eq!(redacted("config.toml".as_ref(), cargo), expected);
        let maven = "<settings><servers><password>pw</password></servers><mirrors><id>m</id></mirrors></settings>";
        assert_eq!(redacted("settings.xml".as_ref(), maven), "<settings><mirrors><id>m</id></mirrors></settings>\n");
    }
}
