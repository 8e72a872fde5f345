//! A server-side apply that is worked out here, and sent as a merge patch.
//!
//! That serves a manifest which the API server cannot apply, and the dry run of an apply that would
//! follow a takeover. `ours` and `others` are the [sets of fields](crate::field_set) that the host and
//! everyone else own. They also tell which lists have keys.

use serde_json::{Map, Value, json};

use crate::{
    field_set::{self, ITSELF},
    json::items,
};

/// The merge patch that applies `wanted` to `live`.
pub fn patch(live: &Value, wanted: &Value, ours: &Value, others: &Value) -> Value {
    difference(live, &merge(live, wanted, ours, others))
}

fn merge(live: &Value, wanted: &Value, ours: &Value, others: &Value) -> Value {
    // A map or a list that is owned, but none of whose parts is, is replaced whole.
    let has_no_parts = field_set::is_leaf(ours) && field_set::is_leaf(others);
    let is_owned = ours.is_object() || others.is_object();
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) if !(has_no_parts && is_owned) => {
            merge_fields(live, wanted, ours, others).into()
        }
        (Value::Array(_), Value::Array(wanted)) if !has_no_parts => {
            merge_items(live, wanted, ours, others).into()
        }
        _ => wanted.clone(),
    }
}

fn merge_fields(
    live: &Map<String, Value>,
    wanted: &Map<String, Value>,
    ours: &Value,
    others: &Value,
) -> Map<String, Value> {
    let mut merged = wanted.clone();
    merged.retain(|_, value| !value.is_null());
    for (name, value) in live {
        let step = format!("f:{name}");
        let (ours, others) = (&ours[&step], &others[&step]);
        let value = match merged.get(name) {
            Some(wanted) => merge(value, wanted, ours, others),
            None if ours.is_null() => value.clone(),
            None if others.is_null() => continue,
            None if field_set::is_leaf(others) => value.clone(),
            None if value.is_array() => merge(value, &json!([]), ours, others),
            None => merge(value, &json!({}), ours, others),
        };
        merged.insert(name.clone(), value);
    }
    merged
}

fn merge_items(live: &Value, wanted: &[Value], ours: &Value, others: &Value) -> Vec<Value> {
    let step_to = |item: &Value| {
        let mut steps = field_set::children(ours).chain(field_set::children(others));
        steps.find(|(step, _)| field_set::leads_to(step, item)).map(|(step, _)| step)
    };
    let mut merged = Vec::new();
    for item in wanted {
        merged.push(
            match step_to(item).and_then(|step| Some((step, field_set::follow(step, live)?))) {
                Some((step, (_, old))) => merge(old, item, &ours[step], &others[step]),
                None => item.clone(),
            },
        );
    }
    for old in items(live) {
        let stays = step_to(old).is_none_or(|step| {
            let is_theirs = others[step].get(ITSELF).is_some() || others[step] == json!({});
            (ours[step].is_null() || is_theirs)
                && !wanted.iter().any(|it| field_set::leads_to(step, it))
        });
        if stays {
            merged.push(old.clone());
        }
    }
    merged
}

/// The merge patch that turns `old` into `new`.
fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed =
        old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name, Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let changed = changed
        .map(|(name, value)| (name, difference(old.get(name).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect()
}
