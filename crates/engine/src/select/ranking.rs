//! Ordering the survivors by syntax clusters, edit overlap, the tests written for the issue, and reviews.

use std::collections::{BTreeMap, HashMap};

use offshoot_history::{Author, Coverage, Matrix, Stage, TestOutcome, text};
use rayon::prelude::*;
use text::count;

use super::candidate_set::{CandidateSet, Winner};
use crate::footprint::Footprint;

/// The part of a vote that goes to the very same change alone. The rest is shared out by coverage.
const SAME_CHANGE: f64 = 0.1;
/// With this share of the votes a cluster has full marks, so that no patch beats it merely by doing more.
const SUPERMAJORITY: f64 = 0.66;
/// Tests count for more than overlap, because they saw the code run.
const TEST_WEIGHT: f64 = 1.5;
/// For the tests of the tester and of the project itself, which have no patch of their own to favour.
const IMPARTIAL_VOTES: f64 = 2.0;

/// The survivors that make one change to the code.
#[derive(Clone)]
pub(super) struct Cluster {
    /// The member that stands for it.
    pub best: usize,
    members: Vec<usize>,
    pub votes: f64,
    coverage: Coverage,
    overlap: f64,
    /// The points that tests add to the overlap.
    pub test_points: f64,
}

impl Cluster {
    pub fn score(&self) -> f64 {
        self.overlap + self.test_points
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum VoteWeighting {
    PerAttempt,
    /// Attempts that inherited an edit share one vote.
    PerFamily,
}

/// At least one cluster, the leader first.
pub(super) struct Ranking {
    pub clusters: Vec<Cluster>,
    /// The last stage that changed or settled the lead, and how.
    lead: (Stage, String),
}

impl Ranking {
    /// Ranks a set that is not empty by the votes of its clusters.
    pub fn by_votes(set: &mut CandidateSet, weighting: VoteWeighting) -> Ranking {
        let votes = votes(set, weighting);
        let cluster = |members: &[usize]| {
            // Tests that a member brings are worth having; a scratch file is not.
            let merit = |&index: &usize| {
                (set.is_excused_by_rival(index), set.facts[index].footprint.scratch_files, !brings_tests(set, index))
            };
            let best = members.iter().copied().min_by_key(merit).unwrap_or(members[0]);
            let votes = rounded(members.iter().map(|index| votes[index]).sum());
            Cluster {
                best,
                members: members.to_vec(),
                votes,
                coverage: Coverage::default(),
                overlap: 0.0,
                test_points: 0.0,
            }
        };
        let same = |a: &usize, b: &usize| set.facts[*a].key == set.facts[*b].key;
        let mut clusters: Vec<_> = set.remaining.chunk_by(same).map(cluster).collect();
        // Later sorts keep this order among equals, so a lasting test breaks every tie.
        clusters.sort_by_key(|cluster| !brings_tests(set, cluster.best));
        clusters.sort_by(|a, b| b.votes.total_cmp(&a.votes));
        for cluster in &clusters {
            cluster.members.iter().for_each(|&index| set.verdict.assessments[index].votes = cluster.votes);
        }
        let reason = describe_votes(set, &clusters);
        set.record(Stage::Clusters, reason.clone());
        Ranking { clusters, lead: (Stage::Clusters, reason) }
    }

    /// Gives every tie to the earliest candidate, within a cluster and between those with the same votes.
    pub fn prefer_earliest(&mut self, set: &mut CandidateSet) {
        for cluster in &mut self.clusters {
            cluster.best = cluster.members.iter().copied().min().unwrap_or(cluster.best);
        }
        self.clusters.sort_by(|a, b| b.votes.total_cmp(&a.votes).then(a.best.cmp(&b.best)));
        // In place of the vote's own record, which names another of the tied.
        set.verdict.stages.pop();
        let reason = format!("{} is the earliest of those with the most votes", set.label(self.leader().best));
        set.record(Stage::Clusters, reason.clone());
        self.lead = (Stage::Clusters, reason);
    }

    pub fn leader(&self) -> &Cluster {
        &self.clusters[0]
    }

    /// Scores each cluster by how much it does of what every voter does, and ranks by that.
    pub fn weigh_overlap(&mut self, set: &mut CandidateSet) {
        let total: f64 = self.clusters.iter().map(|cluster| cluster.votes).sum();
        let has_supermajority = |cluster: &Cluster| cluster.votes >= SUPERMAJORITY * total;
        let voters: Vec<(&Footprint, f64)> =
            self.clusters.iter().map(|cluster| (&set.facts[cluster.best].footprint, cluster.votes)).collect();
        self.clusters.par_iter_mut().zip(&voters).for_each(|(cluster, (footprint, _))| {
            let [places, added_tokens, removed_tokens] = voters.iter().fold([0.0; 3], |sums, (other, votes)| {
                let shares = footprint.coverage(other);
                std::array::from_fn(|term| sums[term] + shares[term] * votes / total)
            });
            cluster.coverage = Coverage { places, added_tokens, removed_tokens };
            let covered = (places + added_tokens + removed_tokens) / 3.0;
            let overlap = (1.0 - SAME_CHANGE) * covered + SAME_CHANGE * cluster.votes / total;
            cluster.overlap = if has_supermajority(cluster) { 1.0 } else { rounded(overlap) };
        });
        self.sort_by_score(set);
        let [leader, second, ..] = &self.clusters[..] else { return };
        let label = set.label(leader.best);
        let reason = if has_supermajority(leader) {
            format!("{label} has two thirds of the votes or more, which gives it full marks")
        } else if leader.overlap > second.overlap {
            let (ours, theirs) = (leader.overlap, second.overlap);
            format!("{label} best covers the edits that the candidates agree on ({ours:.2}; the next has {theirs:.2})")
        } else {
            format!("{label} ties on edit overlap ({:.2}), and is chosen by a hash of its change", leader.overlap)
        };
        set.record(Stage::Overlap, reason.clone());
        if !has_supermajority(leader) {
            self.lead = (Stage::Overlap, reason);
        }
    }

    /// Adds what the matrix says about `field.remaining`, and ranks again.
    pub fn weigh_tests(&mut self, set: &mut CandidateSet, matrix: Matrix) {
        let (shares, authors) = pass_shares(set, &matrix);
        let tests = matrix.rows.len();
        set.keep_cross_run(matrix);
        if authors == 0.0 {
            set.record(Stage::Tests, "no test written for this issue says anything about the patches".into());
            return self.prefer_green(set);
        }
        for (&index, &share) in &shares {
            set.verdict.assessments[index].tests = Some(share);
        }
        // One author's tests may be wrong in the way that its patch is. Trust grows with the number of authors.
        let weight = TEST_WEIGHT * authors / (authors + 1.0);
        for cluster in &mut self.clusters {
            let is_better =
                |other: usize, best: usize| shares[&other] > shares[&best] && !set.is_excused_by_rival(other);
            let better = |best: usize, &other: &usize| if is_better(other, best) { other } else { best };
            cluster.best = cluster.members.iter().fold(cluster.best, better);
            cluster.test_points = rounded(weight * shares[&cluster.best]);
        }
        let before = self.leader().members[0];
        let was_tied = self.clusters.get(1).is_some_and(|second| second.overlap == self.leader().overlap);
        self.sort_by_score(set);
        let leader = self.leader();
        let splits = self.clusters.iter().any(|other| other.test_points < leader.test_points);
        let (label, share) = (set.label(leader.best), 100.0 * shares[&leader.best]);
        let reason = format!("{label} scores {share:.0}% on {} written for this issue", count(tests, "test"));
        set.record(Stage::Tests, reason.clone());
        if leader.members[0] != before || was_tied && splits {
            self.lead = (Stage::Tests, format!("{reason}, which puts it first"));
        }
        self.prefer_green(set);
    }

    /// A patch that leaves a test failing leads only if it does better on the tests than all that do not.
    /// So does one that rewrites a test.
    fn prefer_green(&mut self, set: &mut CandidateSet) {
        let points = self.leader().test_points;
        let may_lead = |cluster: &Cluster| !set.is_excused_by_rival(cluster.best) && cluster.test_points >= points;
        let first = self.clusters.iter().position(may_lead);
        let better = first.and_then(|first| {
            let leader = self.clusters[first].best;
            self.clusters.iter().position(|it| may_lead(it) && makes_rewriting_needless(set, it.best, leader))
        });
        if let Some(place @ 1..) = better.or(first) {
            self.clusters[..=place].rotate_right(1);
            let label = set.label(self.leader().best);
            let reason = format!("{label} has the best evidence of those that leave no test failing");
            set.record(Stage::Tests, reason.clone());
            self.lead = (Stage::Tests, reason);
        }
    }

    /// Ranks by the reviewer's confidence. The order so far only breaks ties.
    pub fn weigh_reviews(&mut self, set: &mut CandidateSet) {
        if set.remaining.iter().all(|&index| set.review(index).is_none()) {
            return;
        }
        for cluster in &mut self.clusters {
            let members = [cluster.best].into_iter().chain(cluster.members.iter().copied());
            cluster.best = members.min_by_key(|&index| set.review_rank(index)).unwrap_or(cluster.best);
        }
        self.clusters.sort_by_key(|cluster| set.review_rank(cluster.best));
        let (leader, second) = (self.leader().best, self.clusters.get(1).map(|second| second.best));
        let label = set.label(leader);
        let reason = match set.review(leader) {
            None => format!("{label} has no review, and the reviewer doubts the others"),
            Some(review) if second.is_none() => {
                format!("the reviewer's confidence in {label} is {}", review.confidence)
            }
            Some(review) => format!("{label} has the reviewer's highest confidence ({})", review.confidence),
        };
        set.record(Stage::Review, reason.clone());
        if second.is_some_and(|second| set.review_rank(second) != set.review_rank(leader)) {
            self.lead = (Stage::Review, reason);
        }
    }

    fn sort_by_score(&mut self, set: &mut CandidateSet) {
        self.clusters.sort_by(|a, b| b.score().total_cmp(&a.score()));
        for cluster in &self.clusters {
            for &index in &cluster.members {
                let assessment = &mut set.verdict.assessments[index];
                assessment.coverage = Some(cluster.coverage);
                (assessment.overlap, assessment.score) = (Some(cluster.overlap), Some(cluster.score()));
            }
        }
    }

    /// The leader, with the earliest stage that settled its lead.
    pub fn winner(&self, set: &CandidateSet) -> Winner {
        let winner = self.leader().best;
        let put_others_out = |stage: Stage| {
            let mut dropped = set.verdict.assessments.iter().filter_map(|assessment| assessment.dropped.as_ref());
            dropped.any(|dropped| dropped.stage == stage)
        };
        let (stage, reason) = match set.first_stage_with_one_cluster() {
            Some(record) if set.candidates.len() == 1 => (record.stage, "it is the only candidate".to_owned()),
            Some(record) if set.candidates.iter().filter(|it| !it.is_outdated).count() == 1 => {
                (record.stage, "it is the only attempt at the follow-up".to_owned())
            }
            Some(record) if put_others_out(record.stage) => (record.stage, record.reason.clone()),
            _ => self.lead.clone(),
        };
        Winner { winner, stage, reason }
    }
}

/// Whether `rival` passes the tests that `author` rewrites as they were, and every new test that `author` passes.
fn makes_rewriting_needless(set: &CandidateSet, rival: usize, author: usize) -> bool {
    let [needed, passed] = [author, rival].map(|index| set.cross_run_tests(index, TestOutcome::Pass));
    !set.checks(author).contested.is_empty()
        && set.checks(rival).breaks_nothing()
        && needed.iter().any(|row| row.shows_fix())
        && needed.iter().all(|row| passed.contains(row))
}

fn brings_tests(set: &CandidateSet, index: usize) -> bool {
    set.candidates[index].changes.iter().any(|change| offshoot_syntax::is_test_path(&change.path))
}

fn votes(set: &CandidateSet, weighting: VoteWeighting) -> HashMap<usize, f64> {
    let family = |index: usize| set.family(index);
    let mut sizes: HashMap<usize, f64> = HashMap::new();
    set.remaining.iter().for_each(|&index| *sizes.entry(family(index)).or_default() += 1.0);
    let vote = |index| if weighting == VoteWeighting::PerAttempt { 1.0 } else { 1.0 / sizes[&family(index)] };
    set.remaining.iter().map(|&index| (index, vote(index))).collect()
}

fn describe_votes(set: &CandidateSet, clusters: &[Cluster]) -> String {
    let (leader, label) = (&clusters[0], set.label(clusters[0].best));
    let votes = (leader.votes * 100.0).round() / 100.0;
    let total = clusters.iter().map(|cluster| cluster.votes).sum::<f64>().round();
    let changes = count(clusters.len(), "distinct change");
    match clusters.get(1) {
        None if leader.members.len() == 1 => format!("only {label} is left"),
        None => format!("{} make the same change", count(leader.members.len(), "candidate")),
        Some(second) if second.votes == leader.votes => {
            format!("{changes}; {label} ties for the most votes ({votes} of {total})")
        }
        Some(_) => format!("{changes}; that of {label} has the most votes ({votes} of {total})"),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Family(usize),
    Tester,
    Project,
}

/// Each survivor's share of passes, as a mean over the authors of tests, and the votes that those authors have.
/// A family is one author, however many tests it wrote.
fn pass_shares(set: &CandidateSet, matrix: &Matrix) -> (HashMap<usize, f64>, f64) {
    let mut by_author: BTreeMap<Source, Vec<&[TestOutcome]>> = BTreeMap::new();
    for row in &matrix.rows {
        let author = match row.author {
            Author::Candidate(position) => Source::Family(set.family(set.remaining[position])),
            Author::Tester => Source::Tester,
            Author::Base => Source::Project,
        };
        // A test that nothing passes is more likely wrong than all the patches are, and one that even the base
        // passes says something only by failing.
        let passes = row.outcomes.contains(&TestOutcome::Pass);
        if passes && (row.shows_fix() || row.outcomes.contains(&TestOutcome::Fail)) {
            by_author.entry(author).or_default().push(&row.outcomes);
        }
    }
    let votes = |author: &Source| if matches!(author, Source::Family(_)) { 1.0 } else { IMPARTIAL_VOTES };
    let total: f64 = by_author.keys().map(votes).sum();
    let share = |position: usize| {
        let passed =
            |rows: &[&[TestOutcome]]| rows.iter().filter(|row| row[position] != TestOutcome::Fail).count() as f64;
        let sum: f64 = by_author.iter().map(|(author, rows)| votes(author) * passed(rows) / rows.len() as f64).sum();
        rounded(sum / total.max(1.0))
    };
    (set.remaining.iter().enumerate().map(|(position, &index)| (index, share(position))).collect(), total)
}

/// Sums of the same numbers in another order must compare equal.
fn rounded(value: f64) -> f64 {
    (value * 1e9).round() / 1e9
}
