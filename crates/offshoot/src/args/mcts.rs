//! Takes the flags of tree search and debate, and changes their settings.

use clap::Args;
use offshoot_history::MctsSettings;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Tree search and debate")]
pub struct MctsArgs {
    /// The most children of a node [default: 3]
    #[arg(long, value_name = "N", hide_short_help = true)]
    children: Option<usize>,
    /// The most steps to add after the first path; under --paper, in all [default: 100]
    #[arg(long, value_name = "N", hide_short_help = true)]
    iterations: Option<usize>,
    /// The weights of the UCT score [default: 1,200,0.8,0.8]
    #[arg(long, value_name = "C,ALPHA,BETA,GAMMA", value_parser = weights, hide_short_help = true)]
    uct: Option<[f64; 4]>,
    /// Give up a path after this many low rewards in a row [default: 3]
    #[arg(long, value_name = "N", hide_short_help = true)]
    abandon_after: Option<usize>,
    /// A reward below this is low [default: 0]
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true, hide_short_help = true)]
    abandon_below: Option<f64>,
    /// How many models debate [default: 5]
    #[arg(long, value_name = "N", hide_short_help = true)]
    debaters: Option<usize>,
    /// The most rounds of debate [default: 3]
    #[arg(long, value_name = "N", hide_short_help = true)]
    debate_rounds: Option<usize>,
}

impl MctsArgs {
    pub fn apply(&self, mcts: &mut MctsSettings) {
        mcts.children = self.children.unwrap_or(mcts.children);
        mcts.iterations = self.iterations.unwrap_or(mcts.iterations);
        mcts.abandon_after = self.abandon_after.unwrap_or(mcts.abandon_after);
        mcts.abandon_below = self.abandon_below.unwrap_or(mcts.abandon_below);
        mcts.debaters = self.debaters.unwrap_or(mcts.debaters);
        mcts.debate_rounds = self.debate_rounds.unwrap_or(mcts.debate_rounds);
        if let Some(weights) = self.uct {
            [mcts.exploration, mcts.early_depth_bonus, mcts.early_depth_decay, mcts.depth_penalty] = weights;
        }
    }
}

fn weights(argument: &str) -> Result<[f64; 4], &'static str> {
    let numbers: Option<Vec<f64>> = argument.split(',').map(|number| number.trim().parse().ok()).collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or("give four numbers with commas between them")
}
