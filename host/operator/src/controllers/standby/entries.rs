//! The inventory's entries as one sync means them to be. No I/O.

use std::collections::BTreeMap;

use super::inventory::{Entry, Form, Identity};

/// Past this, inert objects that nobody prunes are forgotten, or they would fill the inventory.
const GONE_REMEMBERED: usize = 1000;

pub type Entries = BTreeMap<(Identity, bool), Entry>;

/// What was `recorded` and is not `wanted` is gone, unless its fate `is_unknown`.
pub fn merge<'a>(
    recorded: &[Entry],
    wanted: impl Iterator<Item = &'a Entry>,
    is_unknown: impl Fn(&Identity) -> bool,
    will_prune: bool,
) -> Entries {
    let mut entries: Entries = recorded.iter().map(|entry| (entry.key(), entry.clone())).collect();
    entries.values_mut().for_each(|entry| entry.gone |= !is_unknown(&entry.identity));
    wanted.for_each(|entry| intend(&mut entries, entry));
    if !will_prune && entries.values().filter(|entry| entry.gone).count() > GONE_REMEMBERED {
        entries.retain(|_, entry| !entry.gone || entry.form > Form::Claim);
    }
    entries
}

/// Puts `new` in the inventory, with what is known of its object, and lets its stash be the old or the new.
fn intend(entries: &mut Entries, new: &Entry) {
    let old = entries.remove(&new.key()).unwrap_or_default();
    let mut digests = old.digests;
    digests.retain(|digest| !new.digests.contains(digest));
    // While writes keep failing, the first is still the one in the stash.
    if digests.len() > 8 {
        digests.remove(1);
    }
    digests.extend(new.digests.iter().cloned());
    entries.insert(new.key(), Entry { uid: old.uid, applied: old.applied, digests, ..new.clone() });
    // The object has changed its form, and only the new one may be activated.
    if let Some(other) = entries.get_mut(&(new.identity.clone(), new.form != Form::Stashed)) {
        other.gone = true;
    }
}
