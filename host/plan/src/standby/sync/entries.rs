//! The entries that the inventory should have before a sync writes any object.

use std::collections::{BTreeMap, HashSet};

use crate::{
    inventory::{self, Entry as _},
    standby::{
        forms::Wanted,
        inventory::{Entry, EntryKey, Form, Identity},
    },
};

/// Past this many, inert objects that nobody prunes are forgotten, or they would fill the inventory.
const GONE_REMEMBERED: usize = 1000;

/// Adds what is `wanted` to what was `recorded`, and marks the rest as gone. An object that
/// `is_unknown`, because it could not be listed or placed, keeps its entry as it is.
pub fn merge(
    recorded: &[Entry],
    wanted: &[Wanted],
    is_unknown: impl Fn(&Identity) -> bool,
    will_prune: bool,
) -> BTreeMap<EntryKey, Entry> {
    let wanted_objects: HashSet<_> = wanted.iter().map(|one| &one.entry.identity).collect();
    let mut entries = recorded.to_vec();
    for entry in &mut entries {
        // A wanted object gets a fresh entry below. If it has changed its form, the entry of the old
        // form remains, and must not be activated.
        entry.gone |= wanted_objects.contains(&entry.identity) || !is_unknown(&entry.identity);
    }
    let fresh = inventory::carry_over(recorded, wanted.iter().map(|one| one.entry.clone()));
    inventory::record(&mut entries, fresh);

    if !will_prune && entries.iter().filter(|entry| entry.gone).count() > GONE_REMEMBERED {
        // Deactivation still needs to find what an earlier activation has started.
        let can_run = |entry: &Entry| matches!(entry.form, Form::Suspended | Form::Stashed);
        entries.retain(|entry| !entry.gone || can_run(entry));
    }
    entries.into_iter().map(|entry| (entry.key(), entry)).collect()
}
