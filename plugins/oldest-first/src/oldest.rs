//! The rule itself. `builtin:cel` includes this file too, for the migrations that its rules let go.

use rustc_hash::FxHashMap;
use trimtab_sdk::{
    Explanation,
    promotion::{Answer, Migration},
};

/// Promotes the oldest of `pending` for each resource that none of `ahead` is for.
pub fn answer<'a>(
    pending: impl IntoIterator<Item = &'a Migration>,
    ahead: impl IntoIterator<Item = &'a Migration>,
) -> Answer {
    // The standard hasher takes much more fuel.
    let mut oldest = FxHashMap::default();
    for migration in pending {
        let age = (migration.meta.created, &migration.meta.name);
        oldest.entry(&migration.target).and_modify(|first| *first = age.min(*first)).or_insert(age);
    }
    for migration in ahead {
        oldest.remove(&migration.target);
    }

    let mut promote: Vec<_> = oldest.into_values().map(|(_, name)| name.clone()).collect();
    promote.sort_unstable();
    Answer {
        promote,
        pause: Vec::new(),
        why: Explanation::new("OldestFirst", "each resource's oldest migration goes first"),
    }
}
