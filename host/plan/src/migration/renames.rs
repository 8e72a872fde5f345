//! Finds what a manager's fields are called in the storage version, when a webhook renames some.
//!
//! Only the webhook knows, and only the API server may ask it. So the host makes dry runs:
//!
//! 1. An apply of the whole object lists its fields as the storage version names them.
//! 2. A patch that removes one of those shows, in its reply, which managers lose a field by that.
//! 3. If the field cannot be removed, an apply of another value conflicts with its managers.

use jsonptr::PointerBuf;
use serde_json::{Value, json};

use crate::{
    field_set::{self, ITSELF},
    json::{self, items, str_or_empty},
};

/// The field manager of the dry runs.
pub const MANAGER: &str = "trimtab-dry-run";

/// The search among the entries of one subresource, which is empty for the object itself.
///
/// Make the dry run of [`Self::whole_apply`] and give its reply to [`Self::begin`]. Then make that of
/// each [`Self::next_removal`], or else of the [`Self::conflicting_apply`], and [`Self::record`] it.
pub struct RenameSearch<'a> {
    object: &'a Value,
    subresource: &'a str,
    /// The position of each entry that owns a field which the storage version shows otherwise, and
    /// the fields that it is known to own there.
    seekers: Vec<(usize, Value)>,
    /// The last of these is tried next.
    candidates: Vec<Candidate>,
}

/// A part of the object that no seeker is known to own.
#[derive(Clone, Default)]
struct Candidate {
    steps: Vec<String>,
    pointer: PointerBuf,
    fields: Value,
    /// The entries that own something in it, or in the part around it until more is known.
    owners: Vec<usize>,
}

/// What a dry run has told of a candidate.
pub enum Finding {
    /// The object without it.
    Removed(Value),
    /// The API server's message about an apply that conflicts.
    Conflict(String),
    Nothing,
}

impl<'a> RenameSearch<'a> {
    /// `object` was read in the storage version, and `old_views` in those of its entries that are
    /// served. None if there is nothing to find.
    pub fn new(object: &'a Value, old_views: &[Value], subresource: &'a str) -> Option<Self> {
        let mut seekers = Vec::new();
        for (position, entry) in entries_of(object).enumerate() {
            let (version, fields) = (&entry["apiVersion"], &entry["fieldsV1"]);
            if *version == object["apiVersion"]
                || str_or_empty(&entry["subresource"]) != subresource
            {
                continue;
            }
            let view = old_views.iter().find(|view| view["apiVersion"] == *version);
            let same = field_set::same_in_both(fields, view.unwrap_or(object), object);
            if same != *fields {
                seekers.push((position, same));
            }
        }
        if seekers.is_empty() {
            return None;
        }
        Some(Self { object, subresource, seekers, candidates: Vec::new() })
    }

    /// An apply that changes nothing.
    pub fn whole_apply(&self) -> Value {
        let mut object = self.object.clone();
        json::remove(&mut object, "/metadata/managedFields");
        object
    }

    pub fn begin(&mut self, reply: &Value) {
        let is_ours = |entry: &&Value| {
            entry["manager"] == MANAGER && str_or_empty(&entry["subresource"]) == self.subresource
        };
        let Some(ours) = entries_of(reply).find(is_ours) else { return self.seekers.clear() };
        // Every object has metadata, which cannot be removed.
        let mut owned = json!({"f:metadata": {}});
        for (_, fields) in &self.seekers {
            field_set::unite(&mut owned, fields);
        }
        let whole = Candidate { fields: ours["fieldsV1"].clone(), ..Candidate::default() };
        self.add_unowned_parts(&whole, &owned);
    }

    fn add_unowned_parts(&mut self, whole: &Candidate, owned: &Value) {
        let Ok(value) = whole.pointer.resolve(self.object) else { return };
        for (step, fields) in field_set::children(&whole.fields) {
            let Some((token, _)) = field_set::follow(step, value) else { continue };
            let part = Candidate {
                steps: whole.steps.iter().chain([step]).cloned().collect(),
                pointer: whole.pointer.with_trailing_token(token),
                fields: fields.clone(),
                owners: whole.owners.clone(),
            };
            match owned.get(step) {
                Some(owned) => self.add_unowned_parts(&part, owned),
                None => self.candidates.push(part),
            }
        }
    }

    /// A JSON patch that removes the next candidate from the object as it was read.
    pub fn next_removal(&self) -> Option<Value> {
        let version = &self.object["metadata"]["resourceVersion"];
        Some(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "remove", "path": self.candidates.last()?.pointer.as_str()},
        ]))
    }

    /// An apply that changes only the candidate, if that is a single value. The API server looks for
    /// conflicts before it validates, so the new value need not be allowed.
    pub fn conflicting_apply(&self) -> Option<Value> {
        let candidate = self.candidates.last().filter(|it| field_set::is_leaf(&it.fields))?;
        let mut object = self.whole_apply();
        let value = object.pointer_mut(candidate.pointer.as_str())?;
        *value = match &*value {
            Value::Bool(flag) => json!(!flag),
            Value::Number(number) => json!(i64::from(number.as_i64() != Some(1))),
            Value::String(text) => json!(format!("1{text}")),
            Value::Array(_) => json!([]),
            _ => json!({}),
        };
        Some(object)
    }

    /// Gives the candidate to its owners, or looks at its parts.
    pub fn record(&mut self, finding: &Finding) {
        let Some(mut candidate) = self.candidates.pop() else { return };
        let owns_it = |position: usize, entry: &Value| match finding {
            Finding::Removed(reply) => !entries_of(reply).any(|after| is_same(after, entry)),
            Finding::Conflict(message) => message.contains(&format!("with {}", entry["manager"])),
            Finding::Nothing => {
                let by_name =
                    candidate.steps.iter().fold(&entry["fieldsV1"], |set, step| &set[step]);
                candidate.owners.contains(&position) || !by_name.is_null()
            }
        };
        let owners = entries_of(self.object).enumerate().filter(|(at, entry)| owns_it(*at, entry));
        candidate.owners = owners.map(|(position, _)| position).collect();

        let is_settled = matches!(finding, Finding::Removed(_)) && candidate.owners.len() <= 1;
        let gained = if is_settled || field_set::is_leaf(&candidate.fields) {
            candidate.fields
        } else {
            self.add_unowned_parts(&candidate, &Value::Null);
            if candidate.fields.get(ITSELF).is_none() {
                return;
            }
            json!({})
        };
        let steps: Vec<_> = candidate.steps.iter().map(String::as_str).collect();
        let gained = field_set::at(&steps, gained);
        for (_, fields) in self.seekers.iter_mut().filter(|(at, _)| candidate.owners.contains(at)) {
            field_set::unite(fields, &gained);
        }
    }

    /// Puts what was found into the object's `entries`.
    pub fn finish(self, entries: &mut [Value]) {
        for (position, fields) in self.seekers {
            if let Some(entry) = entries.get_mut(position) {
                entry["fieldsV1"] = if fields.is_null() { json!({}) } else { fields };
            }
        }
    }
}

fn entries_of(object: &Value) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["managedFields"])
}

fn is_same(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource", "apiVersion", "fieldsV1"]
        .iter()
        .all(|key| a[key] == b[key])
}
