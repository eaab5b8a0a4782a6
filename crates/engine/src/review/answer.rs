//! The form of a reviewer's answer, and the checks that turn one into a review.

use offshoot_history::{Checks, Review, Waiver, text};
use offshoot_model::Schema;
use offshoot_syntax::words::identifiers;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::services::object_schema;

const LONGEST_EXPLANATION: usize = 3_000;
const LONGEST_FAULT: usize = 1_000;
const MOST_FAULTS: usize = 10;
/// A word or two occur in almost any issue, and contradict nothing.
const SHORTEST_QUOTE: usize = 3;

/// Servers that ignore the schema let a model give the lists' entries any shape, so only `confidence` is strict.
#[derive(Deserialize)]
pub(super) struct Answer {
    #[serde(default)]
    explanation: String,
    faults: Option<Vec<Value>>,
    waived: Option<Vec<Value>>,
    confidence: Confidence,
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Confidence(u8);

impl TryFrom<Value> for Confidence {
    type Error = &'static str;

    /// 0.9 may mean 90 or 1, so it is no answer.
    fn try_from(value: Value) -> Result<Confidence, Self::Error> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().trim_end_matches('%').parse().ok());
        let number = number.filter(|number| *number == 0.0 || (1.0..=100.0).contains(number));
        number.map(|number| Confidence(number as u8)).ok_or("not a confidence from 0 to 100")
    }
}

/// The explanation comes first, so that a model has written it by the time it gives its confidence.
pub(super) fn schema() -> Schema {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let waiver = object_schema(
        json!({ "test": text("Its name as listed."), "quote": text("The issue's own words that contradict it.") }),
    );
    let schema = object_schema(json!({
        "explanation": text("What the issue requires, and what the patch does about it."),
        "faults": { "type": "array", "items": text("An input and what goes wrong, or an unrelated edit.") },
        "waived": { "type": "array", "items": waiver },
        "confidence": { "type": "integer", "minimum": 0, "maximum": 100, "description": "From 0 to 100." },
    }));
    Schema { name: "review".into(), schema }
}

impl Answer {
    /// The review, and a notice for each waiver that was refused.
    pub fn into_review(self, issue: &str, checks: &Checks) -> (Review, Vec<String>) {
        let (mut waived, mut refused) = (Vec::new(), Vec::new());
        for claim in self.waived.iter().flatten() {
            let field = |name| claim[name].as_str().unwrap_or_default();
            match check_waiver(claim.as_str().unwrap_or(field("test")), field("quote"), issue, checks) {
                Ok(waiver) => waived.push(waiver),
                Err(notice) => refused.push(notice),
            }
        }
        let faults = self.faults.iter().flatten().map(plain).filter(|fault| !fault.trim().is_empty());
        let review = Review {
            explanation: text::clip(&self.explanation, LONGEST_EXPLANATION).into_owned(),
            faults: faults.take(MOST_FAULTS).map(|fault| text::clip(&fault, LONGEST_FAULT).into_owned()).collect(),
            waived,
            confidence: self.confidence.0,
        };
        (review, refused)
    }
}

/// A waiver holds only if it names a test that is held against this patch, and quotes words that the issue has.
fn check_waiver(test: &str, quote: &str, issue: &str, checks: &Checks) -> Result<Waiver, String> {
    let refusal = |why: &str| format!("A waiver of {} was refused: {why}.", text::headline(test, 200));
    // The command as a whole stands for every test behind it.
    let failing = || checks.unexcused().filter(|name| *name != crate::checks::COMMAND);
    let test = Waiver::in_full(test, failing());

    if !failing().any(|name| Waiver::covers(test, name)) {
        return Err(refusal("it names no test that this patch fails"));
    }
    // Models change the line breaks, case and marks of what they quote.
    let (quoted, issue) = (words(quote), words(issue));
    let is_enough = quoted.len() >= SHORTEST_QUOTE.min(issue.len()).max(1);
    if !is_enough || !issue.windows(quoted.len()).any(|window| window == quoted) {
        return Err(refusal("it does not quote the issue"));
    }
    Ok(Waiver { test: test.to_owned(), quote: text::clip(quote.trim(), LONGEST_FAULT).into_owned() })
}

/// In scripts that put no spaces between words, each character counts as one.
fn words(text: &str) -> Vec<String> {
    let split = |word: &str| match word.is_ascii() {
        true => vec![word.to_ascii_lowercase()],
        false => word.chars().map(|letter| letter.to_lowercase().collect()).collect(),
    };
    identifiers(text).flat_map(split).collect()
}

fn plain(entry: &Value) -> String {
    match entry {
        Value::String(text) => text.clone(),
        Value::Object(fields) => fields.values().map(plain).collect::<Vec<_>>().join(": "),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ISSUE: &str = "Totals are wrong.\r\nAn empty cart should\ncost **nothing**, not the fee. 空购物车应该免费";

    fn waived(claim: Value) -> Vec<String> {
        let failing = ["tests/test_cart.py::test_empty[a]", "tests/test_cart.py::test_fee", crate::checks::COMMAND];
        let checks = Checks { regressions: failing.map(String::from).into(), ..Checks::default() };
        let answer: Answer = serde_json::from_value(json!({ "waived": [claim], "confidence": 90 })).unwrap();
        let (review, refused) = answer.into_review(ISSUE, &checks);
        assert_eq!(review.waived.len() + refused.len(), 1);
        review.waived.into_iter().map(|waiver| waiver.test).collect()
    }

    #[test]
    fn a_waiver_needs_a_failing_test_and_the_words_of_the_issue() {
        let quote = "an empty cart should cost nothing";
        assert_eq!(waived(json!({ "test": "test_fee", "quote": quote })), ["tests/test_cart.py::test_fee"]);
        assert_eq!(waived(json!({ "test": "test_fee", "quote": "购物车应该" })).len(), 1);
        assert_eq!(waived(json!({ "test": "tests/test_cart.py::test_empty", "quote": quote })).len(), 1);
        for claim in [
            json!({ "test": "test_other", "quote": quote }),
            json!({ "test": "tests", "quote": quote }),
            json!({ "test": "", "quote": quote }),
            json!({ "test": crate::checks::COMMAND, "quote": quote }),
            json!({ "test": "test_fee", "quote": "this test is obsolete" }),
            json!({ "test": "test_fee", "quote": "cart" }),
            json!({ "test": "test_fee", "quote": "..." }),
            json!("test_fee"),
        ] {
            assert!(waived(claim.clone()).is_empty(), "{claim}");
        }
    }

    #[test]
    fn a_confidence_that_is_out_of_range_or_a_fraction_is_no_answer() {
        let read = |confidence| serde_json::from_value::<Answer>(json!({ "confidence": confidence })).ok();
        assert_eq!(read(json!(79.9)).unwrap().confidence.0, 79);
        assert_eq!(read(json!("10%")).unwrap().confidence.0, 10);
        assert!(
            [json!(0.9), json!(101), json!(-1), json!("high"), json!(null)].into_iter().all(|it| read(it).is_none())
        );
    }
}
