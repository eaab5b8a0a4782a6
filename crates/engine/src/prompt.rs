//! Prompt templates, which users may replace by name.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use crate::error::{Error, Result};

/// A template file that is compiled into the binary.
#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    /// Its file's name, without `.md`.
    pub name: &'static str,
    /// Its text.
    pub source: &'static str,
}

macro_rules! catalog {
    ($($module:literal: [$($name:literal),*])*) => {
        &[$($(Prompt { name: $name, source: include_str!(concat!($module, "/prompts/", $name, ".md")) },)*)*]
    };
}

/// Every template, by the module in whose `prompts/` directory it is.
pub const PROMPTS: &[Prompt] = catalog! {
    "coder/direct": ["direct", "direct_rejection", "direct_system"]
    "coder": ["coder", "issue", "outside"]
    "agent": ["compaction"]
    "review": ["comparison", "review", "reviewer"]
    "select": ["debate", "debate_turn", "judge", "patches", "selector", "tester", "tester_task", "verifier", "voter"]
    "select": ["tester_subset"]
    "strategy/mcts/value": ["value", "value_step"]
};

/// Without these a model would be paid to work on nothing.
const ESSENTIAL_VALUES: [&str; 3] = ["issue", "patch", "patches"];

/// The template of that name. A name that [`PROMPTS`] lacks does not compile.
macro_rules! prompt {
    ($name:literal) => {
        const { $crate::prompt::Prompt::named($name).expect("add this prompt to PROMPTS in prompt.rs") }
    };
}
pub(crate) use prompt;

/// The templates of one run: ours, but for those that the user replaced.
pub struct Prompts(pub BTreeMap<String, String>);

impl Prompts {
    /// Fills in the template, or the user's replacement for it. Values are inserted as text and never evaluated.
    pub fn render(&self, prompt: Prompt, values: impl Serialize) -> Result<String> {
        let source = self.0.get(prompt.name).map_or(prompt.source, String::as_str);
        let filled = environment().and_then(|environment| environment.render_str(source, Serde(&values)));
        Ok(filled.map_err(|error| prompt.fault(error))?.trim_end().to_owned())
    }
}

impl Prompt {
    /// The template of that name, in any letter case.
    pub const fn named(name: &str) -> Option<Prompt> {
        let mut rest = PROMPTS;
        while let [prompt, others @ ..] = rest {
            if prompt.name.eq_ignore_ascii_case(name) {
                return Some(*prompt);
            }
            rest = others;
        }
        None
    }

    /// Finds the mistakes in a replacement now, since some templates are first filled in after the money is spent.
    pub fn check_replacement(&self, replacement: &str) -> Result<()> {
        let offered = values_in(self.source).map_err(|error| self.fault(error))?;
        let used = values_in(replacement).map_err(|error| self.fault(error))?;
        if replacement.trim().is_empty() {
            return Err(self.fault("it is empty"));
        }
        if let Some(unknown) = used.difference(&offered).next() {
            return Err(self.fault(format!("it has no value called `{unknown}`")));
        }
        match ESSENTIAL_VALUES.into_iter().find(|name| offered.contains(*name) && !used.contains(*name)) {
            Some(missing) => Err(self.fault(format!("it leaves out `{missing}`, which the model needs"))),
            None => Ok(()),
        }
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        let name = self.name;
        Error::Usage(format!(
            "the prompt `{name}` cannot be used: {cause}. Compare it with `offshoot config --template {name}`."
        ))
    }
}

fn environment<'a>() -> Result<Environment<'a>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    Ok(environment)
}

fn values_in(source: &str) -> Result<BTreeSet<String>, minijinja::Error> {
    let environment = environment()?;
    let names = environment.template_from_str(source)?.undeclared_variables(false).into_iter();
    Ok(names.filter(|name| environment.globals().all(|(global, _)| global != name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_may_stand_as_its_own_replacement() {
        for prompt in PROMPTS {
            prompt.check_replacement(prompt.source).unwrap();
            assert_eq!(Prompt::named(prompt.name).unwrap().source, prompt.source, "two are named {}", prompt.name);
        }
    }
}
