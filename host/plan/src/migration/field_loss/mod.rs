//! Finds the values that a rewrite would erase, because nothing converts them and a schema lacks them.
//!
//! The schemas tell which versions can lose anything. A read through such a version then tells what its
//! objects hold. A read through the storage version cannot, as it prunes those very fields.

mod kept;
mod schemas;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use trimtab_api::Reason;

use super::definition::Definition;
use crate::{Cause, json::is_cut};

/// How many fields a message names before it counts the rest.
const FIELDS_NAMED: usize = 12;
/// How many fields are kept. The keys of a free-form map have no other limit.
const FIELDS_KEPT: usize = 500;
const OBJECTS_NAMED: usize = 3;

/// The ways between versions on which a CRD's objects can lose fields.
#[derive(Default)]
pub struct LossCheck<'a> {
    /// The ways whose objects can be read as they are stored.
    visible: Vec<Conversion<'a>>,
    /// What the schemas alone say of the other ways.
    unseen: FieldsAtRisk,
}

struct Conversion<'a> {
    from: &'a str,
    to: &'a str,
    old_schema: &'a Value,
    new_schema: &'a Value,
}

/// The fields that would be erased, by the two versions and the field.
#[derive(Clone, Debug, Default)]
pub struct FieldsAtRisk(BTreeMap<[String; 3], FieldAtRisk>);

/// One field that would be erased.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FieldAtRisk {
    pub field: String,
    pub from: String,
    pub to: String,
    /// How many objects hold it. None if they cannot be read in the version `from`.
    pub objects: Option<u64>,
    /// The first few of them.
    pub examples: Vec<String>,
}

impl<'a> LossCheck<'a> {
    /// For a rewrite of the objects of `definition`.
    pub fn new(definition: &'a Definition) -> Self {
        Self::between(definition, definition)
    }

    /// For a rewrite of the objects of `live`, once the CRD has become `next`.
    pub fn between(live: &'a Definition, next: &'a Definition) -> Self {
        let mut check = Self::default();
        // An object passes through the version of the request as well as that of storage.
        let ways = BTreeSet::from_iter([Some(next.storage_version()), next.request_version()]);
        for from in live.stored_versions() {
            for &to in ways.iter().flatten().filter(|to| next.prunes_between(from, to)) {
                let Some((old_schema, new_schema)) = live.schema(from).zip(next.schema(to)) else {
                    continue;
                };
                if old_schema == new_schema && from == to {
                    continue;
                }
                if !live.serves(from) || is_cut(old_schema) || is_cut(new_schema) {
                    for field in schemas::lost_fields(old_schema, new_schema) {
                        check.unseen.entry(from, to, field);
                    }
                } else if !schemas::only_adds(old_schema, new_schema) {
                    check.visible.push(Conversion { from, to, old_schema, new_schema });
                }
            }
        }
        check
    }

    /// The versions through which each object has to be read and [inspected](Self::inspect).
    pub fn versions_to_read(&self) -> BTreeSet<&'a str> {
        self.visible.iter().map(|conversion| conversion.from).collect()
    }

    /// What is at risk whatever the objects hold.
    pub fn unseen(&self) -> FieldsAtRisk {
        self.unseen.clone()
    }

    /// Adds to `found` what would be erased from `object`, which was read through `version`.
    pub fn inspect(&self, version: &str, object: &Value, name: &str, found: &mut FieldsAtRisk) {
        for way in self.visible.iter().filter(|conversion| conversion.from == version) {
            for field in values::lost_values(object, way.old_schema, way.new_schema) {
                let Some(risk) = found.entry(way.from, way.to, field) else { break };
                *risk.objects.get_or_insert(0) += 1;
                if risk.examples.len() < OBJECTS_NAMED {
                    risk.examples.push(name.into());
                }
            }
        }
    }
}

impl FieldsAtRisk {
    /// None if the field is new and there is no room for it.
    fn entry(&mut self, from: &str, to: &str, field: String) -> Option<&mut FieldAtRisk> {
        let key = [from.into(), to.into(), field.clone()];
        if self.0.len() >= FIELDS_KEPT && !self.0.contains_key(&key) {
            return None;
        }
        let new = FieldAtRisk { field, from: from.into(), to: to.into(), ..FieldAtRisk::default() };
        Some(self.0.entry(key).or_insert(new))
    }

    pub fn into_list(self) -> Vec<FieldAtRisk> {
        self.0.into_values().collect()
    }

    /// Why a migration must not run without `allowFieldLoss`, if there is a reason.
    pub fn refusal(&self) -> Option<Cause> {
        let named: Vec<_> = self.0.values().take(FIELDS_NAMED).collect();
        let mut parts = Vec::new();
        for risks in named.chunk_by(|a, b| (&a.from, &a.to) == (&b.from, &b.to)) {
            let FieldAtRisk { from, to, .. } = risks.first()?;
            let fields: Vec<_> = risks.iter().map(ToString::to_string).collect();
            parts.push(format!("{to} lacks these fields of {from}: {}", fields.join(", ")));
        }
        if parts.is_empty() {
            return None;
        }
        if self.0.len() > FIELDS_NAMED {
            parts.push(format!("and {} more", self.0.len() - FIELDS_NAMED));
        }
        let advice = "The CRD has no conversion webhook, so rewriting would erase them. Add them to the schema, or set spec.allowFieldLoss";
        Some(Cause::new(Reason::FieldLoss, format!("{}. {advice}", parts.join("; "))))
    }
}

/// Such as `spec.colour (in shop/a, shop/b, shop/c and 4 more)`.
impl std::fmt::Display for FieldAtRisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { field, from, objects, examples, .. } = self;
        match objects.map(|all| all.saturating_sub(examples.len() as u64)) {
            None => write!(f, "{field} (objects cannot be read as {from})"),
            Some(0) => write!(f, "{field} (in {})", examples.join(", ")),
            Some(more) => write!(f, "{field} (in {} and {more} more)", examples.join(", ")),
        }
    }
}
