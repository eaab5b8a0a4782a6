//! Takes a sandbox's plan, and puts this process in its namespaces with its privileges dropped.

#![allow(unsafe_code)]

use std::fmt::Display;
use std::fs;
use std::io;
use std::os::fd::AsRawFd;

use landlock::{Ruleset, RulesetAttr, Scope};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Resource, Rlimit, Signal, getegid, geteuid};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

use super::supervisor::Plan;
use crate::SandboxError;
use crate::error::{Context, Result};

/// What root's `--setup` command keeps, so that the system's package manager works.
const SETUP_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::KILL);

const APPARMOR_PROFILE: &str = include_str!("usr.bin.offshoot");
const PACKAGED_BINARY: &str = "/usr/bin/offshoot";

const OTHER_SANDBOXES: &str =
    "Or use `--sandbox docker --image IMAGE`, or `--sandbox none` inside a disposable container.";

/// The error for a step that this machine does not permit, with the likeliest fix.
pub(super) fn refused(step: impl Display, cause: impl Into<io::Error>) -> SandboxError {
    let setting = |name: &str| fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default().trim().to_owned();
    let fix = if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" {
        apparmor_remedy(&std::env::current_exe().unwrap_or_else(|_| PACKAGED_BINARY.into()).to_string_lossy())
    } else if setting("kernel/unprivileged_userns_clone") == "0" {
        "Allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`.".to_owned()
    } else {
        "It needs Linux 5.12 or later with user namespaces (`sudo sysctl user.max_user_namespaces=15000`), \
         which containers withhold unless they are started as in docs/install.md."
            .to_owned()
    };
    let cause = match cause.into() {
        // The kernel's words for this would send the user to look at their disk.
        error if error.kind() == io::ErrorKind::StorageFull => {
            "a limit on namespaces or mounts is used up, or is 0".into()
        }
        error => error.to_string(),
    };
    SandboxError::config(format!("the overlay sandbox cannot {step}: {cause}.\n{fix}\n{OTHER_SANDBOXES}"))
}

/// The package's profile, for another path. Each is named after its path, so that several copies can have one.
fn apparmor_remedy(binary: &str) -> String {
    let name_of = |path: &str| path.replace(|c: char| !c.is_ascii_alphanumeric(), ".").trim_matches('.').to_owned();
    let (name, packaged) = (name_of(binary), name_of(PACKAGED_BINARY));
    let literal = |c: char| r#"\"*?[]{}^@"#.contains(c).then_some('\\').into_iter().chain([c]);
    let profile = APPARMOR_PROFILE.replace(
        &format!("{packaged} \"{PACKAGED_BINARY}\""),
        &format!("{name} \"{}\"", binary.chars().flat_map(literal).collect::<String>()),
    );
    format!(
        "AppArmor restricts user namespaces here. Offshoot's .deb installs the profile {packaged}, which allows them. \
         For this copy, save these lines as /etc/apparmor.d/{name}, then run \
         `sudo apparmor_parser -r /etc/apparmor.d/{name}`:\n\n{profile}"
    )
}

fn unshare(flags: UnshareFlags, what: &str) -> Result<()> {
    // SAFETY: only unsharing the descriptor table is unsafe, and no caller asks for that.
    unsafe { rustix::thread::unshare_unsafe(flags) }.map_err(|error| refused(format_args!("create {what}"), error))
}

pub(super) fn enter_user_namespace() -> Result<()> {
    unshare(UnshareFlags::NEWUSER, "a user namespace")
}

/// Called from outside. The user stays who they are; root also keeps seeing who owns everyone else's files.
pub(super) fn map_users(process: u32) -> Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{process}/{file}"), text);
    let map_all = |file: &str| {
        let identity = |line: &str| {
            let mut numbers = line.split_whitespace();
            numbers.next().zip(numbers.last()).map(|(first, count)| format!("{first} {first} {count}\n"))
        };
        write(file, &fs::read_to_string(format!("/proc/self/{file}"))?.lines().filter_map(identity).collect::<String>())
    };
    for (file, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        if !(geteuid().is_root() && map_all(file).is_ok()) {
            let mapped = write("setgroups", "deny").and_then(|()| write(file, &format!("{own} {own} 1")));
            mapped.map_err(|error| refused("set up its user namespace", error))?;
        }
    }
    Ok(())
}

/// Returns the child's id in the parent, and `None` in the child.
pub(super) fn fork_into_process_namespace() -> Result<Option<Pid>> {
    unshare(UnshareFlags::NEWPID, "a process namespace")?;
    // SAFETY: a server has one thread, so the child may go on running ordinary code.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()).doing("start the sandbox's first process"),
        child => Ok(Pid::from_raw(child)),
    }
}

/// Confines the first process. After this it can do no more than the commands that it runs, but for reading and
/// writing the sandbox's own files whatever their modes.
pub(super) fn enter(plan: &Plan, build_root: impl FnOnce() -> Result<()>) -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).doing("tie the sandbox to its supervisor")?;
    fs::File::create("/dev/null").and_then(|null| Ok(rustix::stdio::dup2_stderr(null)?)).doing("open /dev/null")?;
    // SAFETY: what is closed here is the supervisor's socket, which this process never uses or drops. The new keyring
    // replaces the user's; a kernel that has no keyrings has none to hide.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0);
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC, "a mount namespace")?;
    if !(plan.options.network || plan.is_setup) {
        unshare(UnshareFlags::NEWNET, "a network namespace")?;
        raise_loopback().map_err(|error| refused("bring up its loopback interface", error))?;
        add_idle_interface();
    }
    // The runner kills at the limit. This backstop holds between its checks.
    limit_processes(plan.max_processes.saturating_mul(5) / 4 + 2);
    build_root()?;
    let kept = if plan.is_setup && geteuid().is_root() { SETUP_CAPABILITIES } else { CapabilitySet::empty() };
    drop_capabilities(kept).doing("drop privileges")?;
    if plan.options.network || plan.is_setup {
        shut_out_abstract_sockets();
    }
    Ok(())
}

/// Sockets with no path, such as the display's, come with the host's network. Landlock withholds them from Linux 6.12.
fn shut_out_abstract_sockets() {
    // On an older kernel this does nothing, which the docs state as a limit.
    let _ = Ruleset::default().scope(Scope::AbstractUnixSocket).and_then(|rules| rules.create()?.restrict_self());
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A machine that is offline still has an interface with a hardware address, and tests of code that reads one need it.
///
/// This is an empty bridge, which is down and leads nowhere. A kernel without bridges goes without.
fn add_idle_interface() {
    const SIOCBRADDBR: u32 = 0x89a0;
    let Ok(socket) = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None) else { return };
    let name: &[u8; libc::IFNAMSIZ] = b"eth0\0\0\0\0\0\0\0\0\0\0\0\0";
    // SAFETY: the call only reads a name of this size.
    unsafe { libc::ioctl(socket.as_raw_fd(), SIOCBRADDBR as _, name) };
}

/// Each of these may fail only by being above a limit that is already lower.
fn limit_processes(most: u64) {
    /// The kernel hands out no id below this after the first round.
    const RESERVED_IDS: u64 = 301;
    for (resource, value) in [(Resource::Nproc, most), (Resource::Core, 0)] {
        let _ = rustix::process::setrlimit(resource, Rlimit { current: Some(value), maximum: Some(value) });
    }
    // Root is exempt from the resource limit. Before Linux 6.14 this setting was the whole machine's.
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    if version >= vec![6, 14] {
        let _ = fs::write("/proc/sys/kernel/pid_max", most.saturating_add(RESERVED_IDS).to_string());
    }
}

fn drop_capabilities(kept: CapabilitySet) -> rustix::io::Result<()> {
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if !kept.contains(capability) {
            match rustix::thread::remove_capability_from_bounding_set(capability) {
                Err(rustix::io::Errno::INVAL) => break,
                result => result?,
            }
        }
    }
    rustix::thread::set_no_new_privs(true)?;
    // Holding a capability that commands lack also stops them from tracing this process.
    let permitted = kept | CapabilitySet::DAC_OVERRIDE;
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted, inheritable: CapabilitySet::empty() },
    )
}
