//! Time and memory.

use std::fs::{self, File};
use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use offshoot_testkit::Outcome;
use tempfile::NamedTempFile;

/// What one run of a program took, with the descendants that it waited for.
pub struct Measured {
    pub outcome: Outcome,
    pub started: Instant,
    pub wall: Duration,
    pub cpu: Duration,
    /// The peak resident size of the largest process.
    pub peak_megabytes: f64,
}

/// Runs `command` to its end.
pub fn measure(command: &mut Command) -> Result<Measured> {
    let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
    command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    // A child's peak starts at its parent's, so ours is first lowered to our current size. Linux only.
    let _ = fs::write("/proc/self/clear_refs", "5");
    let started = Instant::now();
    let (status, usage) = wait_with_usage(command.spawn()?.id())?;
    let wall = started.elapsed();
    let read = |file| fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let code = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status));
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Measured {
        outcome: Outcome { code, stdout: read(&stdout)?, stderr: read(&stderr)? },
        started,
        wall,
        cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
    })
}

#[allow(unsafe_code, reason = "the standard library does not report a child's resource usage")]
fn wait_with_usage(process: u32) -> io::Result<(i32, libc::rusage)> {
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers outlive the call.
    unsafe {
        let mut usage = std::mem::zeroed();
        match libc::wait4(process as libc::pid_t, &mut status, 0, &mut usage) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok((status, usage)),
        }
    }
}

/// What one running process holds, without its descendants.
pub struct Resources {
    pub megabytes: f64,
    pub peak_megabytes: f64,
    pub threads: f64,
    pub open_files: f64,
}

impl Resources {
    /// `None` once the process has gone.
    pub fn of(process: u32) -> Option<Resources> {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |name| -> Option<f64> {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        };
        Some(Resources {
            megabytes: field("VmRSS:")? * 1024.0 / 1e6,
            peak_megabytes: field("VmHWM:")? * 1024.0 / 1e6,
            threads: field("Threads:")?,
            open_files: fs::read_dir(format!("/proc/{process}/fd")).ok()?.count() as f64,
        })
    }
}

/// The result of `work`, and the milliseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), milliseconds(started.elapsed()))
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// NaN for no values, which misses every target.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => f64::midpoint(values[(count - 1) / 2], values[count / 2]),
    }
}
