//! Takes the flags that say how a paper's method is followed or varied, and changes their settings.

use clap::Args;
use offshoot_engine::{TOOL_NAMES, select};
use offshoot_history::{Settings, StepWeighting};

use super::{named, one_of};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Choosing")]
pub struct SelectorArgs {
    /// Choose with your own program, which reads the candidates as JSON and prints a position. It runs outside the sandbox
    #[arg(long, value_name = "CMD", hide_short_help = true)]
    pub selector_command: Option<String>,
    /// How many agents vote [default: three; under --paper, one for each candidate]
    #[arg(long, value_name = "N", hide_short_help = true)]
    voters: Option<usize>,
    /// Run the strategy and the selector as their papers do, without Offshoot's savings or its default budget
    #[arg(long)]
    pub paper: bool,
}

impl SelectorArgs {
    /// The selector that these flags stand for, unless one is named.
    pub fn implied_selector(&self) -> Option<&'static str> {
        self.selector_command.as_ref().map(|_| select::COMMAND)
    }

    pub fn apply(&self, settings: &mut Settings) {
        settings.host_commands.selector.clone_from(&self.selector_command);
        settings.voters = self.voters.or(settings.voters);
        settings.mcts.paper |= self.paper;
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Ablations")]
pub struct AblationArgs {
    /// Tell a branch nothing of how the attempts before it fared
    #[arg(long, hide_short_help = true)]
    no_hindsight: bool,
    /// The built-in tools of Offshoot's own agents, with commas between them [default: by role and model]
    #[arg(long, value_name = "TOOL", value_delimiter = ',', value_parser = named(TOOL_NAMES.to_vec()), ignore_case = true, hide_short_help = true)]
    tools: Vec<&'static str>,
    /// How likely replay is to start from the root, and then if a branch has just repeated a patch [default: 0.5,0.7]
    #[arg(long, value_name = "P[,P]", value_parser = probabilities, hide_short_help = true)]
    explore: Option<(f64, f64)>,
    /// How many of the latest attempts replay may branch from, or all [default: 10]
    #[arg(long, value_name = "N", value_parser = archive_size, hide_short_help = true)]
    archive: Option<ArchiveSize>,
    /// Let replay branch from attempts that break a test or have no patch
    #[arg(long, hide_short_help = true)]
    no_archive_filter: bool,
    /// What makes replay likelier to redo a step [default: both]
    #[arg(long, value_name = "BY", value_parser = one_of::<StepWeighting>(), ignore_case = true, hide_short_help = true)]
    step_weighting: Option<StepWeighting>,
}

/// `None` is all.
#[derive(Clone, Copy)]
struct ArchiveSize(Option<usize>);

impl AblationArgs {
    pub fn apply(&self, settings: &mut Settings) {
        settings.hindsight &= !self.no_hindsight;
        if !self.tools.is_empty() {
            settings.tools = Some(self.tools.iter().map(|tool| tool.to_string()).collect());
        }
        let replay = &mut settings.replay;
        if let Some(probabilities) = self.explore {
            (replay.explore, replay.explore_when_repeating) = probabilities;
        }
        replay.archive = self.archive.map_or(replay.archive, |size| size.0);
        replay.filters_archive &= !self.no_archive_filter;
        replay.weighting = self.step_weighting.unwrap_or(replay.weighting);
    }
}

/// One number stands for both.
fn probabilities(argument: &str) -> Result<(f64, f64), &'static str> {
    let (usual, when_repeating) = argument.split_once(',').unwrap_or((argument, argument));
    let read = |number: &str| number.trim().parse().ok();
    read(usual).zip(read(when_repeating)).ok_or("give a probability, or two with a comma between them")
}

fn archive_size(argument: &str) -> Result<ArchiveSize, &'static str> {
    let size = (!argument.trim().eq_ignore_ascii_case("all")).then(|| argument.trim().parse()).transpose();
    size.map(ArchiveSize).map_err(|_| "give a number of attempts, or all")
}
