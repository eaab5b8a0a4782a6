//! How long `select` takes without tests, beyond pinning the base.

use anyhow::Result;
use offshoot_testkit::Pool;

use crate::support::{Context, Report, measure, median, milliseconds};

#[derive(clap::Args)]
pub struct Options {
    /// How many pools, evenly spaced among Django's and SymPy's
    #[arg(long, default_value_t = 5)]
    pools: usize,
    /// The median of this many runs is taken for each pool
    #[arg(long, default_value_t = 3)]
    repeats: usize,
}

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let mut pools = context.pools()?;
    pools.retain(|pool| crate::support::is_runnable(&pool.task) && pool.candidates.len() == 11);
    let mut times = Vec::new();
    for pool in crate::recorded::spaced(&pools, options.pools) {
        let [pinning, few, many] = time(context, pool, options.repeats)?;
        let name = format!("{}: pinning, then 11 and 110 patches", pool.task.instance_id);
        report.figure(&name, format!("{pinning:.0} +{:.0} +{:.0} ms", few - pinning, many - pinning));
        times.push([few - pinning, many - pinning]);
    }
    for (size, (patches, limit)) in [(11, 100.0), (110, 1500.0)].into_iter().enumerate() {
        let times = times.iter().map(|each| each[size]);
        report.figure(&format!("Choosing among {patches}, median pool"), format!("{:.0} ms", median(times.clone())));
        report.at_most(&format!("Choosing among {patches}, slowest pool"), times.fold(0.0, f64::max), limit, "ms");
    }
    Ok(())
}

/// Milliseconds for one empty patch, for the pool, and for ten variants of each of its patches.
fn time(context: &Context, pool: &Pool, repeats: usize) -> Result<[f64; 3]> {
    let (checkout, scratch) = (context.checkout(&pool.task.repo, &pool.task.base_commit)?, context.scratch()?);
    let offshoot = context.offshoot(checkout.path())?;
    let variants = (0..10).flat_map(|number| pool.candidates.iter().map(move |each| variant(&each.patch, number)));
    let mut files = Vec::new();
    for (index, patch) in [String::new()].into_iter().chain(variants).enumerate() {
        files.push(scratch.path().join(format!("{index}.patch")));
        std::fs::write(&files[index], patch)?;
    }
    let mut samples = [const { Vec::new() }; 3];
    // The first round copies the checkout, and is not counted.
    for round in 0..=repeats {
        for (samples, (files, status)) in
            samples.iter_mut().zip([(&files[..1], 1), (&files[1..12], 0), (&files[1..], 0)])
        {
            let measured = measure(offshoot.command(&["select", "--no-test", "--selector", "evidence"]).args(files))?;
            measured.outcome.exits(status);
            samples.extend((round > 0).then(|| milliseconds(measured.wall)));
        }
    }
    Ok(samples.map(median))
}

/// The patch with a comment on each added line, so that no two variants give the same file.
fn variant(patch: &str, number: usize) -> String {
    let is_added = |line: &str| line.starts_with("+ ") && !line.trim_end().ends_with('\\');
    let mark = |line: &str| {
        if number > 0 && is_added(line) { format!("{}  # {number}\n", line.trim_end()) } else { line.into() }
    };
    patch.split_inclusive('\n').map(mark).collect()
}
