//! Takes a review, and gives the lines that show it.

use anstyle::Style;
use offshoot_history::{Review, text};

use super::fields::Fields;
use super::line::{BAD, BOLD, DIM, DOUBT, GOOD, Line};

/// At the end of a run, the explanation and each fault are cut to this. `show` has them whole.
const BRIEF_TEXT: usize = 240;

/// "confidence 85", in the colour of what that means.
pub fn confidence(review: &Review) -> (Style, String) {
    let style = if review.is_confident() {
        GOOD
    } else if review.is_doubted() {
        BAD
    } else {
        DOUBT
    };
    (style, format!("confidence {}", review.confidence))
}

/// The confidence, the explanation, every fault, and the grounds of every waiver.
pub fn add(fields: &mut Fields, review: &Review, is_brief: bool) {
    let one_line = |text: &str| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        text::headline(&text, if is_brief { BRIEF_TEXT } else { usize::MAX })
    };
    let (style, confidence) = confidence(review);
    let opinion =
        Line::of(BOLD, format!("{confidence} of 100")).and(DIM, format!(": {}", one_line(&review.explanation)));
    let waivers = review.waived.iter().map(|it| Line::plain(format!("waived {}: “{}”", it.test, one_line(&it.quote))));
    fields.paragraphs(style, "Review", [opinion].into_iter().chain(waivers));
    let style = if review.is_doubted() { BAD } else { DOUBT };
    fields.paragraphs(style, "Faults", review.faults.iter().map(|fault| Line::plain(format!("- {}", one_line(fault)))));
}
