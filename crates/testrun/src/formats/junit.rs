//! JUnit XML, in the many dialects that runners write.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::report::{Results, Status};

struct Case {
    name: String,
    outcome: Status,
    message: String,
}

/// A case counts once it is closed, so a truncated file cannot turn a failure into a pass.
pub fn read(text: &str, results: &mut Results) {
    let mut reader = Reader::from_str(text);
    let config = reader.config_mut();
    // Reports that scripts write hold unescaped output, which must not hide the tests after it.
    (config.allow_dangling_amp, config.check_end_names, config.allow_unmatched_ends) = (true, false, true);
    config.expand_empty_elements = true;
    let mut case: Option<Case> = None;
    let mut in_message = false;
    loop {
        match (reader.read_event(), &mut case) {
            (Ok(Event::Eof) | Err(_), _) => return,
            (Ok(Event::Start(tag)), _) if tag.local_name().as_ref() == "testcase" => case = Some(open(&tag)),
            (Ok(Event::Start(tag)), Some(case)) => match tag.local_name().as_ref() {
                "failure" | "error" => {
                    case.outcome = Status::Failed;
                    case.message.extend([attribute(&tag, "message").as_str(), "\n"]);
                    in_message = true;
                }
                // CTest puts what a failed test printed here.
                "system-out" => in_message = case.outcome == Status::Failed,
                "skipped" if case.outcome != Status::Failed => {
                    case.outcome = Status::Skipped;
                    case.message.extend([attribute(&tag, "message").as_str(), "\n"]);
                    in_message = true;
                }
                _ => {}
            },
            (Ok(Event::Text(text)), Some(case)) if in_message => case.message.push_str(&text),
            (Ok(Event::CData(text)), Some(case)) if in_message => case.message.push_str(&text),
            (Ok(Event::GeneralRef(name)), Some(case)) if in_message => {
                case.message.push_str(&unescape(&format!("&{};", &*name)).unwrap_or_default());
            }
            (Ok(Event::End(tag)), _) => {
                in_message = false;
                if let Some(case) = case.take_if(|_| tag.local_name().as_ref() == "testcase") {
                    results.add(&case.name, case.outcome, None, &case.message);
                }
            }
            _ => {}
        }
    }
}

fn open(tag: &BytesStart) -> Case {
    let (class, name) = (attribute(tag, "classname"), attribute(tag, "name"));
    let outcome = match attribute(tag, "status").as_str() {
        "notrun" | "disabled" | "skipped" => Status::Skipped,
        "fail" | "failed" => Status::Failed,
        _ => Status::Passed,
    };
    let name = if class.is_empty() || class == name { name } else { format!("{class}::{name}") };
    Case { name, outcome, message: String::new() }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let found = tag.try_get_attribute(name).ok().flatten();
    found
        .map(|found| match found.normalized_value(quick_xml::XmlVersion::Implicit1_0) {
            Ok(value) => value.into_owned(),
            Err(_) => found.value.to_string(),
        })
        .unwrap_or_default()
}
