//! Apply, then prune by inventory. Drivers, standbys and rollups all follow these steps:
//!
//! 1. [`carry_over`] gives each wanted entry what the inventory knows of its object.
//! 2. The entries are saved with [`record`] before their objects are written, so that a host which is
//!    killed in between loses track of nothing. Each that is not [`is_up_to_date`] is then applied.
//!    A rollup applies nothing, and only looks up the UIDs.
//! 3. [`leaving`] finds the entries that are no longer wanted, and [`prune`] says for each whether its
//!    object is deleted. An entry is forgotten only once that has gone through.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    effect::{Change, Dependents, Effect, Target},
    fingerprint::Recipe,
    object,
};

/// An inventory's record of one object. Each controller stores its own type, in a released format.
pub trait Entry: Clone {
    /// What tells one entry from another: the object's cluster, kind and name.
    type Key: Ord;

    fn key(&self) -> Self::Key;

    /// The object's UID. None until the object has been written or found.
    fn uid(&self) -> Option<&str>;

    /// Takes over what was learned about the object under the `recorded` entry with the same key.
    fn inherit(&mut self, recorded: &Self);

    /// Whether the object stays when its entry leaves, such as one that another installer made.
    fn is_never_deleted(&self) -> bool {
        false
    }
}

/// The `wanted` entries in their order, each with what `recorded` knows of its object.
pub fn carry_over<E: Entry>(recorded: &[E], wanted: impl IntoIterator<Item = E>) -> Vec<E> {
    // An object may be on record twice. Reversed, its first entry is the one that counts.
    let by_key: BTreeMap<_, _> = recorded.iter().rev().map(|entry| (entry.key(), entry)).collect();
    let mut entries: Vec<E> = wanted.into_iter().collect();
    for entry in &mut entries {
        if let Some(recorded) = by_key.get(&entry.key()) {
            entry.inherit(recorded);
        }
    }
    entries
}

/// Puts `entries` into the inventory, each in the place of the one with its key, or else at the end.
pub fn record<E: Entry>(inventory: &mut Vec<E>, entries: impl IntoIterator<Item = E>) {
    let mut positions = BTreeMap::new();
    for (position, entry) in inventory.iter().enumerate() {
        positions.entry(entry.key()).or_insert(position);
    }
    for entry in entries {
        match positions.get(&entry.key()) {
            Some(&position) => inventory[position] = entry,
            None => {
                positions.insert(entry.key(), inventory.len());
                inventory.push(entry);
            }
        }
    }
}

/// Whether an object needs no write: it was last written from `recipe`, and has not changed since.
/// `applied` is the entry's [`Recipe::stamp`], and `fingerprint` is that of the object as it is now.
pub fn is_up_to_date(applied: Option<&str>, recipe: &Recipe, fingerprint: &str) -> bool {
    applied == Some(&recipe.stamp(fingerprint))
}

/// The entries of `recorded` whose objects are not among `staying`.
///
/// One object can go by two names, as in two API groups or through two kubeconfig Secrets. So an
/// entry whose UID stays under another key is not leaving, and is simply forgotten.
pub fn leaving<E: Entry>(recorded: &[E], staying: &[E]) -> Vec<E> {
    let keys: BTreeSet<_> = staying.iter().map(E::key).collect();
    let uids: BTreeSet<_> = staying.iter().filter_map(E::uid).collect();
    let stays = |entry: &E| {
        keys.contains(&entry.key()) || entry.uid().is_some_and(|uid| uids.contains(uid))
    };
    recorded.iter().filter(|entry| !stays(entry)).cloned().collect()
}

/// What the API server has under the name of an entry that is leaving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// It was not asked. The recorded UID is enough to delete by.
    NotAsked,
    Nothing,
    Found {
        uid: String,
        /// Whether it has the label or annotation that the controller puts on what it writes.
        has_our_mark: bool,
    },
}

/// Whether an entry is forgotten with its object left in place. This needs no read of the object.
/// `is_shared` says that another inventory has the object too.
pub fn must_stay(entry: &impl Entry, group: &str, plural: &str, is_shared: bool) -> bool {
    entry.is_never_deleted() || is_shared || object::holds_data(group, plural)
}

/// The UID of the entry's own object, if that may still exist. An object that someone has made under
/// the same name since is not ours.
pub fn our_uid<'a>(entry: &'a impl Entry, lookup: &'a Lookup) -> Option<&'a str> {
    match (entry.uid(), lookup) {
        (recorded, Lookup::NotAsked) => recorded,
        (Some(recorded), Lookup::Found { uid, .. }) if recorded == uid => Some(recorded),
        // The host was stopped between writing the object and recording its UID.
        (None, Lookup::Found { uid, has_our_mark: true }) => Some(uid),
        _ => None,
    }
}

/// The delete that an entry which is leaving calls for. With None, the entry is just forgotten.
pub fn prune(
    entry: &impl Entry,
    target: Target,
    lookup: &Lookup,
    is_shared: bool,
    dependents: Dependents,
) -> Option<Effect> {
    if must_stay(entry, &target.resource.group, &target.resource.plural, is_shared) {
        return None;
    }
    let uid = our_uid(entry, lookup)?.into();
    Some(Effect::new(target, Change::Delete { uid, dependents }))
}

#[cfg(test)]
mod tests {
    use kube_core::{ApiResource, GroupVersionKind};
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug, PartialEq)]
    struct Item {
        name: u8,
        uid: Option<String>,
    }

    impl Entry for Item {
        type Key = u8;

        fn key(&self) -> u8 {
            self.name
        }

        fn uid(&self) -> Option<&str> {
            self.uid.as_deref()
        }

        fn inherit(&mut self, recorded: &Self) {
            self.uid.clone_from(&recorded.uid);
        }
    }

    fn target(group: &str, kind: &str) -> Target {
        Target::new(&ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)), None, "it")
    }

    fn deleted_uid(item: &Item, target: Target, lookup: &Lookup, shared: bool) -> Option<String> {
        match prune(item, target, lookup, shared, Dependents::DetachData)?.change {
            Change::Delete { uid, .. } => Some(uid),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn only_the_object_that_was_recorded_or_bears_our_mark_is_deleted() {
        let found = |uid: &str, has_our_mark| Lookup::Found { uid: uid.into(), has_our_mark };
        for (recorded, lookup, expected) in [
            (Some("a"), Lookup::NotAsked, Some("a")),
            (Some("a"), found("a", false), Some("a")),
            (Some("a"), found("b", true), None),
            (Some("a"), Lookup::Nothing, None),
            (None, found("b", true), Some("b")),
            (None, found("b", false), None),
            (None, Lookup::NotAsked, None),
        ] {
            let item = Item { name: 0, uid: recorded.map(Into::into) };
            let deleted = deleted_uid(&item, target("apps", "Deployment"), &lookup, false);
            assert_eq!(deleted.as_deref(), expected, "{recorded:?} {lookup:?}");
        }
    }

    #[test]
    fn data_and_shared_objects_are_forgotten_and_not_deleted() {
        let item = Item { name: 0, uid: Some("a".into()) };
        for (group, kind, is_shared) in [
            ("", "PersistentVolumeClaim", false),
            ("", "PersistentVolume", false),
            ("", "Namespace", false),
            ("apiextensions.k8s.io", "CustomResourceDefinition", false),
            ("", "ConfigMap", true),
        ] {
            let deleted = deleted_uid(&item, target(group, kind), &Lookup::NotAsked, is_shared);
            assert_eq!(deleted, None, "{kind}");
        }
    }

    #[test]
    fn an_object_that_stays_under_another_name_is_not_leaving() {
        let item = |name, uid: &str| Item { name, uid: Some(uid.into()) };
        assert_eq!(leaving(&[item(1, "a"), item(2, "b")], &[item(3, "a")]), [item(2, "b")]);
    }

    proptest! {
        #[test]
        fn an_inventory_loses_no_object_and_comes_to_hold_what_is_wanted(
            before in prop::collection::btree_set(0..8_u8, 0..8),
            wanted in prop::collection::btree_set(0..8_u8, 0..8),
        ) {
            let written = |name: &u8| Item { name: *name, uid: Some(format!("uid-{name}")) };
            let unwritten = || wanted.iter().map(|name| Item { name: *name, uid: None });
            let mut inventory: Vec<_> = before.iter().map(written).collect();

            let staying = carry_over(&inventory, unwritten());
            record(&mut inventory, staying.clone());
            prop_assert!(before.iter().all(|name| inventory.contains(&written(name))));
            prop_assert_eq!(inventory.len(), before.union(&wanted).count());

            let gone = leaving(&inventory, &staying);
            prop_assert_eq!(&gone, &before.difference(&wanted).map(written).collect::<Vec<_>>());

            inventory.retain(|item| !gone.contains(item));
            prop_assert_eq!(&carry_over(&inventory, unwritten()), &staying);
            prop_assert_eq!(leaving(&inventory, &staying), []);
        }
    }
}
