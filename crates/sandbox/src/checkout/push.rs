//! Takes one commit, and adds it to a remote as a new branch. Nothing there is moved, and nothing else is sent.

use std::path::Path;

use super::LeakGuard;
use super::git::Git;
use crate::SandboxError;
use crate::error::Result;

/// One of the repository's remotes.
pub struct Remote<'a> {
    git: Git<'a>,
    /// What the repository calls it.
    pub name: String,
    /// Where git pushes to, and then the address as it is written. They may hold a password.
    pub addresses: [String; 2],
    /// The branch that the user is on.
    current: Option<String>,
}

/// The branches that a remote has.
struct Listing(String);

impl<'a> Remote<'a> {
    /// The remote with that name, or else the one that `git push` would take.
    pub fn find(repository: &'a Path, name: Option<&str>) -> Result<Remote<'a>> {
        let git = Git::new(repository)?;
        let setting = |key: &str| git.text(["config", "--get", key], b"").ok();
        let current = git.text(["branch", "--show-current"], b"").ok().filter(|branch| !branch.is_empty());
        let of_current = |key: &str| setting(&format!("branch.{}.{key}", current.as_ref()?));
        let usual = || of_current("pushRemote").or(setting("remote.pushDefault")).or(of_current("remote"));
        let name = name.map(str::to_owned).or_else(|| usual().filter(|name| name != ".")).unwrap_or("origin".into());
        let pushed_to = git.text(["remote", "get-url", "--push", "--", &name], b"").map_err(|_| {
            SandboxError::config(format!("there is no remote `{name}`; name one with --remote, or `git remote add` it"))
        })?;
        let addresses = [pushed_to, setting(&format!("remote.{name}.url")).unwrap_or_default()];
        Ok(Remote { git, name, addresses, current })
    }

    /// Pushes unless that was done before. Gives the remote's branch that the commit was made from.
    ///
    /// `has_commands` says whether a forge would act on a commit's message.
    pub fn push(
        &self,
        commit: &str,
        branch: &str,
        guard: &LeakGuard,
        has_commands: impl Fn(&str) -> bool,
    ) -> Result<String> {
        let (listing, name) = (self.listing()?, &self.name);
        let base = self.base(&listing, commit, branch)?;
        match listing.tip(branch) {
            Some(tip) if tip == commit => return Ok(base),
            // Even a fast-forward would put the patch on a branch that others use, with no review.
            Some(_) => return Err(SandboxError::config(format!("{name} has another `{branch}`; choose another name"))),
            None => {}
        }
        if let Some(place) = guard.leak_in(commit)? {
            return Err(SandboxError::config(format!(
                "the commit has what looks like a secret in {place}; if it is none, `git push` the branch yourself"
            )));
        }
        if has_commands(&self.git.text(["rev-list", "--max-count=1", "--format=%B", commit], b"")?) {
            return Err(SandboxError::config(
                "the commit's message may mention people, close issues or skip CI; choose another name to get one that \
                 cannot, or read it and `git push` the branch yourself",
            ));
        }
        let refspec = format!("{commit}:refs/heads/{branch}");
        self.git.run(["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", name, &refspec], b"")?;
        Ok(base)
    }

    fn listing(&self) -> Result<Listing> {
        let fetched_from = self.git.text(["remote", "get-url", "--", &self.name], b"")?;
        // Other users can read a command's arguments, so an address stands there only if the name will not do.
        let remote = if fetched_from == self.addresses[0] { &self.name } else { &self.addresses[0] };
        self.git.text(["ls-remote", "--symref", "--", remote, "HEAD", "refs/heads/*"], b"").map(Listing)
    }

    /// It must have the commit's parent, or the user's own commits would be published with the patch.
    fn base(&self, listing: &Listing, commit: &str, branch: &str) -> Result<String> {
        let (name, parent) = (&self.name, format!("{commit}^"));
        let upstream = |current: &String| self.git.text(["config", "--get", &format!("branch.{current}.merge")], b"");
        let upstream = self.current.as_ref().and_then(|current| upstream(current).ok());
        let upstream = upstream.as_deref().and_then(|it| it.strip_prefix("refs/heads/"));
        let has_parent = |base: &&str| {
            // If the remote has moved on since the last fetch, its tip is unknown here.
            let is_above = |tip: &str| self.git.run(["merge-base", "--is-ancestor", &parent, tip], b"").is_ok();
            listing.tip(base).is_some_and(|tip| match self.git.resolve(&format!("{tip}^{{commit}}")) {
                Some(tip) => is_above(&tip),
                None => is_above(&format!("refs/remotes/{name}/{base}")),
            })
        };
        let bases = [self.current.as_deref(), upstream, listing.default_branch()];
        let base = bases.into_iter().flatten().filter(|base| *base != branch).find(has_parent);
        base.map(str::to_owned).ok_or_else(|| {
            SandboxError::config(format!(
                "the branch builds on commits that {name} lacks, which would be published with it; push those first"
            ))
        })
    }
}

impl Listing {
    fn tip(&self, branch: &str) -> Option<&str> {
        let suffix = format!("\trefs/heads/{branch}");
        self.0.lines().filter(|line| !line.starts_with("ref:")).find_map(|line| line.strip_suffix(&suffix))
    }

    fn default_branch(&self) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"))
    }
}
