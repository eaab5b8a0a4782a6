//! Who makes a model call: an attempt, or a helper such as the tester.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a model is used for. Each role can have its own model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Makes attempts.
    Coder,
    /// Chooses and writes tests.
    Tester,
    /// Reads one patch, and compares those that it is unsure of.
    Reviewer,
    /// Judges, votes or debates.
    Selector,
    /// Scores the steps of tree search.
    Value,
}

/// Whose work something is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the variants' fields are named for what they hold")]
pub enum Actor {
    /// An index into the tree's attempts.
    Attempt(usize),
    /// Any other use of a model. The name is unique to the piece of work, such as "voter 2 of round 1".
    Helper { role: Role, name: String },
}

impl Actor {
    /// An actor that is not an attempt.
    pub fn helper(role: Role, name: impl Into<String>) -> Actor {
        Actor::Helper { role, name: name.into() }
    }

    /// Attempts are coders.
    pub fn role(&self) -> Role {
        match self {
            Actor::Attempt(_) => Role::Coder,
            Actor::Helper { role, .. } => *role,
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Actor::Attempt(index) => write!(formatter, "attempt {}", index + 1),
            Actor::Helper { name, .. } => formatter.write_str(name),
        }
    }
}
