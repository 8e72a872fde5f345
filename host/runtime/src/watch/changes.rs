//! Tells of the changes to one part of a watch's objects, even those that are undone at once.
//!
//! Comparing two snapshots would miss a value that came and went between them, although a
//! reconciler may have read that value and be waiting on it.

use std::collections::HashMap;

use kube::ResourceExt;

use crate::{client::Object, watch::Watch};

impl<K: Object> Watch<K> {
    /// Calls `changed` for ever: at the start, whenever the state breaks or recovers, and whenever
    /// the `part` of an object appears, changes or goes. Objects without the part are ignored.
    pub async fn on_changes_of<P: PartialEq>(&self, part: fn(&K) -> Option<P>, changed: impl Fn()) {
        let mut parts = Parts(HashMap::new());
        self.for_each_change(|object| {
            let store = self.store();
            let has_changed = match object {
                Some(object) => {
                    let uid = object.uid().unwrap_or_default();
                    parts.update(uid, part(object), store.latest(object).is_none())
                }
                None => {
                    let all = store.all().filter_map(|object| Some((object.uid()?, part(object)?)));
                    parts = Parts(all.collect());
                    true
                }
            };
            drop(store);
            if has_changed {
                changed();
            }
        })
        .await;
    }
}

/// The latest part of each object, by UID.
struct Parts<P>(HashMap<String, P>);

impl<P: PartialEq> Parts<P> {
    /// Takes in one event, and returns whether the part has changed.
    fn update(&mut self, uid: String, part: Option<P>, is_gone: bool) -> bool {
        let old = self.0.remove(&uid);
        if is_gone {
            return old.is_some() || part.is_some();
        }
        let has_changed = old != part;
        if let Some(part) = part {
            self.0.insert(uid, part);
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_is_undone_at_once_is_still_news() {
        let mut parts = Parts(HashMap::new());
        for (uid, part, is_gone, is_news) in [
            ("a", Some(1), false, true),
            ("a", Some(1), false, false),
            ("a", Some(2), false, true),
            ("a", Some(1), false, true),
            // The event of a deletion need not show the part.
            ("a", None, true, true),
            // It was deleted before the event of its creation was handled.
            ("b", Some(1), true, true),
            ("c", None, false, false),
            ("c", None, true, false),
        ] {
            assert_eq!(parts.update(uid.into(), part, is_gone), is_news, "{uid} {part:?}");
        }
        assert!(parts.0.is_empty());
    }
}
