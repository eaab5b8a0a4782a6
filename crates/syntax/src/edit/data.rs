//! Tells whether a file of data parses: JSON, TOML, YAML or XML.

use quick_xml::events::Event;

use crate::language::Language;

/// JSON files whose readers allow comments and trailing commas.
const LENIENT_JSON: &[&str] =
    &["tsconfig", "jsconfig", ".vscode/", ".eslintrc", "devcontainer", "deno.json", ".babelrc"];

/// `None` for any other format, and for a template, which is data only once it is filled in.
pub(super) fn parses(path: &str, source: &[u8]) -> Option<bool> {
    let format = Language::of(path)?.name;
    let text = str::from_utf8(source).ok()?.trim_start_matches('\u{feff}');
    Some(match format {
        "json" if LENIENT_JSON.iter().any(|name| path.contains(name)) => return None,
        "json" => serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
        "toml" => text.parse::<toml::Table>().is_ok(),
        "yaml" if text.replace("${{", "").contains("{{") || text.contains("{%") => return None,
        "yaml" => saphyr_parser::Parser::new_from_str(text).all(|event| event.is_ok()),
        "xml" => is_well_formed(text),
        _ => return None,
    })
}

fn is_well_formed(xml: &str) -> bool {
    let (mut reader, mut open) = (quick_xml::Reader::from_str(xml), 0);
    loop {
        match reader.read_event() {
            Ok(Event::Start(_)) => open += 1,
            Ok(Event::End(_)) => open -= 1,
            Ok(Event::Eof) => return open == 0,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}
