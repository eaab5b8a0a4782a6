//! How much memory and how many processes this machine has for us, so that no sandbox is allowed all of either.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::Resource;

// Read once, since every fork asks.
pub(super) static MEMORY_BYTES: LazyLock<u64> = LazyLock::new(memory_bytes);
pub(super) static PROCESSES: LazyLock<u64> = LazyLock::new(processes);

/// Physical memory, or the limit of a control group that we are in if that is less.
fn memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let physical = system.totalram as u64 * u64::from(system.mem_unit);
    group_limits("memory", "memory.max", "memory.limit_in_bytes").into_iter().fold(physical, u64::min)
}

/// The tightest limit on processes and threads, be it the kernel's, the user's or a control group's.
fn processes() -> u64 {
    let kernel = ["pid_max", "threads-max"].map(|name| number(&Path::new("/proc/sys/kernel").join(name)));
    let user = rustix::process::getrlimit(Resource::Nproc).current;
    let groups = group_limits("pids", "pids.max", "pids.max");
    kernel.into_iter().chain([user]).flatten().chain(groups).fold(u64::MAX, u64::min)
}

/// The limits of our control group and of those above it, in version 2 and in version 1.
fn group_limits(controller: &str, unified_file: &str, legacy_file: &str) -> Vec<u64> {
    let mount = Path::new("/sys/fs/cgroup");
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for (name, group) in memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")) {
        let file = match name {
            "" => unified_file,
            _ if name == controller => legacy_file,
            _ => continue,
        };
        limits.extend(Path::new(group).ancestors().filter_map(|up| number(&mount.join(name).join(up).join(file))));
    }
    limits
}

pub(super) fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}
