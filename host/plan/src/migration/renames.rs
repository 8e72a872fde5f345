//! Finds what a manager's fields are called in the storage version, when a webhook renames some.
//!
//! Only the webhook knows, and only the API server may ask it. So the host makes dry runs. An apply of
//! the whole object lists its fields as the storage version names them. A patch that removes one of
//! those shows, in the `managedFields` of its reply, which managers lose a field by that.

use jsonptr::PointerBuf;
use serde_json::{Value, json};

use crate::{
    field_set::{self, ITSELF},
    json::{items, str_or_empty},
};

/// The field manager of the dry runs.
pub const MANAGER: &str = "trimtab-dry-run";

/// The search among the entries of one subresource, which is empty for the object itself.
///
/// Make the dry run of [`Self::whole_apply`] and give its reply to [`Self::begin`]. Then make that of
/// each [`Self::next_removal`], and [`Self::record`] its reply.
pub struct RenameSearch<'a> {
    object: &'a Value,
    subresource: &'a str,
    /// The positions of the entries that own a field which the storage version does not show.
    seekers: Vec<usize>,
    /// The last of these is tried next.
    candidates: Vec<Candidate>,
}

/// A part of the object that no seeker owns under this name.
#[derive(Clone, Default)]
struct Candidate {
    steps: Vec<String>,
    pointer: PointerBuf,
    fields: Value,
    /// The seekers that own something in the part around it.
    owners_around: Vec<usize>,
}

impl<'a> RenameSearch<'a> {
    /// `object` was read in the storage version. None if there is nothing to find.
    pub fn new(object: &'a Value, subresource: &'a str) -> Option<Self> {
        let is_seeker = |entry: &Value| {
            entry["apiVersion"] != object["apiVersion"]
                && str_or_empty(&entry["subresource"]) == subresource
                && field_set::reaches_beyond(&entry["fieldsV1"], object)
        };
        let entries = entries_of(object).enumerate().filter(|(_, entry)| is_seeker(entry));
        let seekers: Vec<_> = entries.map(|(position, _)| position).collect();
        if seekers.is_empty() {
            return None;
        }
        Some(Self { object, subresource, seekers, candidates: Vec::new() })
    }

    /// An apply that changes nothing.
    pub fn whole_apply(&self) -> Value {
        let mut object = self.object.clone();
        crate::json::remove(&mut object, "/metadata/managedFields");
        object
    }

    pub fn begin(&mut self, reply: &Value) {
        let is_ours = |entry: &&Value| {
            entry["manager"] == MANAGER && str_or_empty(&entry["subresource"]) == self.subresource
        };
        let Some(ours) = entries_of(reply).find(is_ours) else { return };
        let entries = &self.object["metadata"]["managedFields"];
        // Every object has metadata, which cannot be removed.
        let mut owned = json!({"f:metadata": {}});
        for &seeker in &self.seekers {
            field_set::unite(&mut owned, &entries[seeker]["fieldsV1"]);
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
                owners_around: whole.owners_around.clone(),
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

    /// Gives the candidate to its owners among `entries`, or looks closer. The reply is None if the
    /// removal was refused, as that of a required field is.
    pub fn record(&mut self, reply: Option<&Value>, entries: &mut [Value]) {
        let Some(mut candidate) = self.candidates.pop() else { return };
        let mut has_one_owner = false;
        if let Some(reply) = reply {
            let before = entries_of(self.object).enumerate();
            let losers =
                before.filter(|(_, entry)| !entries_of(reply).any(|it| is_same(it, entry)));
            candidate.owners_around = losers.map(|(position, _)| position).collect();
            has_one_owner = candidate.owners_around.len() == 1;
            candidate.owners_around.retain(|loser| self.seekers.contains(loser));
            if candidate.owners_around.is_empty() {
                return;
            }
        }

        let gained = if has_one_owner || field_set::is_leaf(&candidate.fields) {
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
        for &owner in &candidate.owners_around {
            if let Some(entry) = entries.get_mut(owner) {
                field_set::unite(&mut entry["fieldsV1"], &gained);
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
