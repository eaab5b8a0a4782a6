//! How often a search for an issue's text finds a file that its fix edits, beside plain whole-file BM25.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use anyhow::Result;
use offshoot_syntax::is_test_path;
use offshoot_testkit::Pool;

use crate::support::{Checkout, Context, Report};

#[derive(clap::Args)]
pub struct Options {
    /// Clones in --clones whose tasks are used [default: every repository of the pools]
    #[arg(long = "repository")]
    repositories: Vec<String>,
}

const METHODS: [&str; 3] = ["code search", "BM25", "BM25 without tests"];

/// For each method, the place of the first right file, from 0.
type Ranks = [Option<usize>; METHODS.len()];

pub fn run(context: &Context, options: &Options, report: &mut Report) -> Result<()> {
    let pools = context.pools()?;
    let mut all = Vec::new();
    let mut by_repository: BTreeMap<&str, Vec<&Pool>> = BTreeMap::new();
    for pool in &pools {
        by_repository.entry(pool.task.repo.rsplit('/').next().unwrap_or_default()).or_default().push(pool);
    }
    by_repository.retain(|name, _| options.repositories.is_empty() || options.repositories.iter().any(|it| it == name));
    for (repository, mut tasks) in by_repository {
        // Neighbouring tasks share most of their files, which keeps checkouts short.
        tasks.sort_by_key(|pool| &pool.task.instance_id);
        let ranks = rank_tasks(context, repository, &tasks, report)?;
        show(repository, &ranks, report);
        all.extend(ranks);
    }
    show("all", &all, report);
    report.at_least("tasks", all.len() as f64, 100.0, "");
    report.at_least("top 5, over BM25", within(&all, 0, 5) - within(&all, 1, 5), 10.0, "points");
    Ok(())
}

fn rank_tasks(context: &Context, repository: &str, tasks: &[&Pool], report: &Report) -> Result<Vec<Ranks>> {
    let checkout = context.empty_checkout(repository)?;
    let offshoot = context.offshoot(checkout.path())?;
    let (mut ranks, mut documents) = (Vec::new(), HashMap::new());
    for pool in tasks {
        let (fixed, issue) = (fixed_files(pool), pool.task.problem_statement.as_str());
        if fixed.is_empty() {
            continue;
        }
        if !checkout.holds(&pool.task.base_commit) {
            report.note(format!("{} is left out: the clone lacks a file of its commit", pool.task.instance_id));
            continue;
        }
        checkout.switch(&pool.task.base_commit);
        let found = offshoot.run(&["code", "search", "--json", "--limit", "15", "--", issue]).success().json();
        let mut searched = Vec::new();
        for path in found["chunks"].as_array().into_iter().flatten().filter_map(|chunk| chunk["path"].as_str()) {
            if !searched.iter().any(|earlier| earlier == path) {
                searched.push(path.to_owned());
            }
        }
        let plain = bm25(&checkout, issue, &mut documents);
        let without_tests = plain.iter().filter(|path| !is_test_path(path)).cloned().collect();
        ranks
            .push([searched, plain, without_tests].map(|paths| paths.iter().position(|path| fixed.contains(&&**path))));
    }
    Ok(ranks)
}

/// Existing files, other than tests, that at least half of the resolving patches edit. The rest are mostly strays.
fn fixed_files(pool: &Pool) -> Vec<&str> {
    let resolving: Vec<_> = pool.candidates.iter().filter(|candidate| candidate.resolved).collect();
    let mut editors: BTreeMap<&str, usize> = BTreeMap::new();
    for line in resolving.iter().flat_map(|candidate| candidate.patch.lines()) {
        if let Some(path) = line.strip_prefix("--- a/").map(str::trim).filter(|path| !is_test_path(path)) {
            *editors.entry(path).or_default() += 1;
        }
    }
    editors.into_iter().filter(|(_, count)| 2 * count >= resolving.len()).map(|(path, _)| path).collect()
}

/// Lower-cased runs of letters and digits.
struct Document {
    counts: HashMap<String, f64>,
    length: f64,
}

impl Document {
    fn of(text: &str) -> Document {
        let mut counts = HashMap::new();
        for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
            *counts.entry(word.to_ascii_lowercase()).or_default() += 1.0;
        }
        Document { length: counts.values().sum(), counts }
    }
}

/// Every Python file, best first, by textbook BM25. `known` keeps documents from one commit to the next, by blob.
fn bm25(checkout: &Checkout, issue: &str, known: &mut HashMap<String, Document>) -> Vec<String> {
    let (k1, b) = (1.2, 0.75);
    let listing = checkout.git(&["ls-files", "-z", "--stage", "*.py"]);
    let files: Vec<(&str, &str)> = listing.split_terminator('\0').filter_map(|row| row.split_once('\t')).collect();
    for (blob, path) in &files {
        let read = || Document::of(&fs::read_to_string(checkout.path().join(path)).unwrap_or_default());
        known.entry((*blob).to_owned()).or_insert_with(read);
    }
    let documents: Vec<&Document> = files.iter().map(|(blob, _)| &known[*blob]).collect();
    let total = documents.len() as f64;
    let mean_length = documents.iter().map(|document| document.length).sum::<f64>() / total;
    let mut scores = vec![0.0; documents.len()];
    for (term, repeats) in BTreeMap::from_iter(Document::of(issue).counts) {
        let counted = documents.iter().enumerate().filter_map(|(place, it)| Some((place, it.counts.get(&term)?)));
        let having: Vec<_> = counted.collect();
        let rarity = ((total - having.len() as f64 + 0.5) / (having.len() as f64 + 0.5)).ln_1p();
        for (place, count) in having {
            let damping = k1 * (1.0 - b + b * documents[place].length / mean_length);
            scores[place] += repeats * rarity * count / (count + damping);
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(files).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, (_, path))| path.to_owned()).collect()
}

fn within(ranks: &[Ranks], method: usize, top: usize) -> f64 {
    100.0 * ranks.iter().filter(|task| task[method].is_some_and(|rank| rank < top)).count() as f64 / ranks.len() as f64
}

fn show(name: &str, ranks: &[Ranks], report: &Report) {
    for (method, label) in METHODS.iter().enumerate() {
        let shares = format!("{:.1}%, {:.1}%", within(ranks, method, 1), within(ranks, method, 5));
        report.figure(&format!("{name} ({} tasks), {label}: top 1, top 5", ranks.len()), shares);
    }
}
