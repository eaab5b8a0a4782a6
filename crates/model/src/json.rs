//! Takes JSON from a server, in any shape, and gives the part that is asked for or else an empty one.

use serde_json::Value;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().or(value.as_f64().map(|number| number as u64)).unwrap_or(0)
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Moves a field out. Unlike indexing, it cannot panic on a value of the wrong type.
pub(crate) fn take(value: &mut Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

/// The objects in an array. Anything else in a list of blocks is noise.
pub(crate) fn objects(value: Value) -> Vec<Value> {
    match value {
        Value::Array(values) => values.into_iter().filter(Value::is_object).collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn append(field: &mut Value, more: &str) {
    match field {
        Value::String(so_far) => so_far.push_str(more),
        other => *other = more.into(),
    }
}
