//! Claude Code and Codex under Offshoot: whether their branches are exact, and what the gateway and sandbox cost them.

mod branches;
mod speed;

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use offshoot_testkit::{Offshoot, Server};
use rustix::net::{AddressFamily, SocketType};

use crate::support::{Context, Missing, Report};

const KEY: &str = "made-up";
const AGENTS: [Agent; 2] = [
    Agent {
        name: "claude",
        model: "anthropic/claude-sonnet-5-6",
        preset: include_str!("../../../offshoot/src/args/agents/claude.toml"),
    },
    Agent {
        name: "codex",
        model: "openai/gpt-6.2-sol",
        preset: include_str!("../../../offshoot/src/args/agents/codex.toml"),
    },
];

#[derive(clap::Args)]
pub struct Options {
    /// A directory with the programs `claude` and `codex`, as `.ci/suites/agents.sh DIRECTORY` makes in DIRECTORY/bin
    #[arg(long, env = "OFFSHOOT_TEST_AGENTS")]
    agents: Option<PathBuf>,
    /// How many branches of each agent
    #[arg(long, default_value_t = 20)]
    branches: usize,
    /// How many times each timing is taken
    #[arg(long, default_value_t = 2)]
    rounds: usize,
}

struct Agent {
    name: &'static str,
    model: &'static str,
    preset: &'static str,
}

struct Bench<'a> {
    context: &'a Context,
    programs: PathBuf,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let bench = Bench { context, programs: std::path::absolute(options.agents.as_ref().ok_or(Missing("--agents"))?)? };
    leave_the_network().context("the agents are run with loopback alone, which needs root")?;
    if options.branches > 0 {
        branches::run(&bench, options.branches, report)?;
    }
    if options.rounds > 0 {
        speed::run(&bench, options.rounds, report)?;
    }
    Ok(())
}

impl Bench<'_> {
    fn offshoot(&self, checkout: &Path) -> Result<Offshoot> {
        let offshoot = self.context.offshoot(checkout)?.env("OFFSHOOT_API_KEY", KEY);
        let home = offshoot.home().with_file_name("home");
        let offshoot = offshoot.with_agents(&self.programs, &home);
        let Ok(virtualenv) = self.context.python() else { return Ok(offshoot) };
        Ok(offshoot.env("PATH", format!("{}:{}/bin:/usr/bin:/bin", self.programs.display(), virtualenv.display())))
    }
}

impl Agent {
    /// Makes attempts with this agent, with no tests and no other call of a model. The budget is never reached.
    fn solve(&self, offshoot: &Offshoot, server: &Server, issue: &str, attempts: &str) {
        let solve = ["solve", issue, "--agent", self.name, "-m", self.model, "--base-url", &server.url()];
        let search = ["--strategy", "sample", "--selector", "evidence", "--no-test", "--budget", "1000"];
        offshoot.run(&[&solve[..], &search, &["-n", attempts, "-j", attempts]].concat());
    }
}

/// From here on this thread, and the servers and programs that it starts, can reach nothing but one another.
#[allow(unsafe_code, reason = "the standard library has no namespaces")]
fn leave_the_network() -> io::Result<()> {
    let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: no memory is involved.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
    check(unsafe {
        let mut loopback: libc::ifreq = std::mem::zeroed();
        loopback.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        loopback.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &loopback)
    })
}
