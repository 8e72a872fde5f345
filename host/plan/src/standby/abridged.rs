//! Large Secrets and ConfigMaps, of which a sync keeps all but the values.
//!
//! A plugin never sees the values, and a hash of them tells whether the standby's copy is up to date. So
//! both of those are worked out as the object is listed, and it is read again only to be written.

use std::{collections::HashSet, slice, sync::Arc};

use kube_core::{DynamicObject, ObjectMeta};
use serde_json::Value;
use trimtab_api::{Reason, Standby};
use trimtab_decision::placement::Placement;

use super::{
    family::Family,
    forms::{self, FormRules, Wanted},
    inventory::{Entry, Identity, Inventory, owner_label},
    placing::Disposition,
    portable,
    prepare::prepare,
    source::{Collected, Collection},
};
use crate::{Cause, fingerprint::Recipe};

/// Fewer bytes of values than this take less room than what would be kept in their place.
pub(super) const LEAST_BYTES: usize = 4 << 10;

/// What a sync needs of an object's values.
#[derive(Debug)]
pub struct Abridged {
    /// The object as a plugin sees it, or why it cannot go to the standby.
    pub(super) shown: Result<Value, Cause>,
    /// The entry and the recipe of its plain copy.
    copy: Result<(Entry, Recipe), Cause>,
}

impl Abridged {
    /// What is wanted, without the body. Any placement but a plain copy needs the [whole](to_keep_whole).
    pub(super) fn wanted(self: &Arc<Self>, placement: &Placement) -> Result<Wanted, Cause> {
        if !is_plain_copy(placement) {
            return Err(unread());
        }
        let (entry, recipe) = self.copy.clone()?;
        Ok(Wanted {
            entry,
            recipe: Some(recipe),
            abridged: Some(self.clone()),
            ..Wanted::default()
        })
    }
}

/// What stops a step that was given an abridged object, and needs the whole.
pub(super) fn unread() -> Cause {
    Cause::new(Reason::WriteFailed, "its values have not been read")
}

/// Takes the values out of one Standby's objects, and puts them back.
#[derive(Clone, Copy)]
pub struct Abridger<'a> {
    pub standby: &'a Standby,
    pub source_id: &'a str,
}

impl Abridger<'_> {
    /// Any object but a large Secret or ConfigMap stays as it is. The result holds for as long as the
    /// object and the Standby's `rewrite` do not change.
    pub fn abridge(&self, collected: Collected) -> Collected {
        if !is_large(&collected) {
            return collected;
        }
        let (shown, copy) = self.copy(&collected);
        let copy = copy.map(|copy| (copy.entry, copy.recipe.unwrap_or_default()));
        Collected {
            abridged: Some(Arc::new(Abridged { shown, copy })),
            ..without_values(collected)
        }
    }

    /// Gives `wanted` its body, from the object as the source has it `now`. Its values may have changed
    /// since it was listed, but nothing that the plugin saw.
    pub fn restore(&self, wanted: &Wanted, now: Option<Collected>) -> Result<Wanted, Cause> {
        if let Some(listed) = &wanted.abridged
            && let Some(now) = now
        {
            let (shown, copy) = self.copy(&now);
            let copy = copy?;
            if shown == listed.shown && copy.entry == wanted.entry {
                return Ok(copy);
            }
        }
        Err(Cause::new(Reason::WriteFailed, "it changed at the source during the sync"))
    }

    /// The whole object as a plugin sees it, and its plain copy.
    fn copy(&self, collected: &Collected) -> (Result<Value, Cause>, Result<Wanted, Cause>) {
        let (spec, name) = (&self.standby.spec, self.standby.metadata.name.as_deref());
        let owner = owner_label(name.unwrap_or_default());
        let rules = FormRules { owner: &owner, source_id: self.source_id, claims: spec.claims };
        match prepare(spec, &Family::new(slice::from_ref(collected)), &[], 0) {
            Ok(portable) => (
                Ok(portable::redact(&collected.identity, &portable)),
                forms::wanted(collected, &Placement::Copy, portable, &[], rules),
            ),
            Err(cause) => (Err(cause.clone()), Err(cause)),
        }
    }
}

/// Leaves a Secret or a ConfigMap only what tells whose it is, and whether it counts.
pub fn without_values(collected: Collected) -> Collected {
    if !portable::holds_values(&collected.identity) {
        return collected;
    }
    let metadata = ObjectMeta { annotations: None, ..collected.object.metadata.clone() };
    let object = DynamicObject { types: None, metadata, data: Value::Null };
    Collected::whole(collected.identity, object)
}

fn is_large(Collected { identity, object, .. }: &Collected) -> bool {
    let maps = ["data", "binaryData"].map(|key| object.data[key].as_object());
    let values = maps.into_iter().flatten().flat_map(|map| map.values().filter_map(Value::as_str));
    portable::holds_values(identity) && values.map(str::len).sum::<usize>() >= LEAST_BYTES
}

fn is_plain_copy(placement: &Placement) -> bool {
    match placement {
        Placement::Copy => true,
        Placement::Suspend(overrides) => overrides.is_empty(),
        Placement::Stash | Placement::Skip => false,
    }
}

/// The Secrets and ConfigMaps that a plugin stashes or suspends, or did when it last answered. If any of
/// them [is abridged](Collected::is_abridged), it must be listed again before the sync is planned.
pub fn to_keep_whole<'a>(
    collection: &'a Collection,
    dispositions: &[Disposition],
    recorded: &Inventory,
) -> Vec<&'a Collected> {
    let were_not_plain: HashSet<&Identity> = (recorded.current_entries())
        .filter(|entry| !is_plain_copy(&entry.placement()))
        .map(|entry| &entry.identity)
        .collect();
    let mut whole = Vec::new();
    for (collected, disposition) in collection.objects.iter().zip(dispositions) {
        let needs_values = match disposition {
            Disposition::Placed(placement, _) => !is_plain_copy(placement),
            Disposition::Undecided(_) => were_not_plain.contains(&collected.identity),
            Disposition::Recreated | Disposition::Skipped => false,
        };
        if needs_values && portable::holds_values(&collected.identity) {
            whole.push(collected);
        }
    }
    whole
}
