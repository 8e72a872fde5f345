//! Which pods a release covers, and whether they work.

use std::collections::BTreeSet;

use trimtab_api::rollout::HOLD;

use super::pods::{Members, Pod};

/// The pods that `released` allows onto the new revision.
///
/// Normally they are the highest ones. After a scale-up or an escape some lower pods are updated
/// too; those use up the allowance, so that no more are ever updated than were released.
pub struct Window<'a> {
    members: &'a Members<'a>,
    released: u32,
    /// The lowest position that Kubernetes may update.
    pub start: u32,
}

impl<'a> Window<'a> {
    pub fn new(members: &'a Members<'a>, released: u32) -> Self {
        let mut window = Self { members, released, start: members.set.replicas() };
        let Some(mut spare) = released.checked_sub(window.changed().count() as u32) else {
            return window;
        };
        let mut changed: Vec<_> = window.changed().collect();
        // Walks down from the top: a changed pod is counted already, and any other takes one spare.
        while let Some(highest) = changed.pop() {
            let gap = window.start - 1 - highest;
            if gap > spare {
                break;
            }
            (spare, window.start) = (spare - gap, highest);
        }
        window.start = window.start.saturating_sub(spare);
        window
    }

    /// Positions that are on the new revision because of this rollout, lowest first. After a
    /// revert the untouched pods have that revision too, so there the labels cannot tell.
    fn changed(&self) -> impl Iterator<Item = u32> {
        let members = self.members;
        let is_changed = move |pod: &Pod| !members.set.revisions_agree() && members.is_updated(pod);
        members.pods.iter().filter(move |(_, pod)| is_changed(pod)).map(|(index, _)| *index)
    }

    pub fn released(&self) -> u32 {
        self.released
    }

    /// The largest allowance that leaves the outdated pod at `index` outside the window.
    pub fn allowance_above(&self, index: u32) -> u32 {
        let changed_below = self.changed().filter(|changed| *changed < index).count() as u32;
        self.members.set.replicas() - 1 - index + changed_below
    }

    /// The partition that lets out these pods and no others. With none to let out, it is the hold.
    pub fn partition(&self) -> i32 {
        match i32::try_from(self.start) {
            Ok(start) if self.start < self.members.set.replicas() => start,
            _ => HOLD,
        }
    }

    /// Whether the pod has the new revision because of this rollout.
    pub fn has_updated(&self, index: u32, pod: &Pod) -> bool {
        self.members.is_updated(pod) && (index >= self.start || !self.members.set.revisions_agree())
    }

    pub fn updated(&self) -> impl Iterator<Item = (u32, &Pod)> {
        self.members
            .pods
            .iter()
            .map(|(index, pod)| (*index, *pod))
            .filter(|(index, pod)| self.has_updated(*index, pod))
    }

    pub fn updated_count(&self) -> u32 {
        self.updated().count() as u32
    }

    /// Positions with a pod that is updated *and* available. An old pod proves nothing.
    pub fn working(&self) -> impl Iterator<Item = u32> {
        self.updated().filter(|(_, pod)| self.members.is_available(pod)).map(|(index, _)| index)
    }

    /// Positions that should be working and are not, in the order that Kubernetes gets to them.
    pub fn awaited(&self) -> impl Iterator<Item = u32> {
        let below: Vec<_> = self.changed().filter(|index| *index < self.start).collect();
        let works = |index: &u32| {
            self.members
                .pods
                .get(index)
                .is_some_and(|pod| self.members.is_updated(pod) && self.members.is_available(pod))
        };
        (self.start..self.members.set.replicas())
            .rev()
            .chain(below)
            .filter(move |index| !works(index))
    }

    /// Whether the next batch may start. `batch_size` is how many pods the latest one added.
    pub fn is_done(&self, batch_size: u32, tolerance: usize) -> bool {
        if self.released == 0 {
            return true;
        }
        let is_newest = |index: u32| {
            self.partition() == HOLD
                || (self.start..self.start.saturating_add(batch_size.max(1))).contains(&index)
        };
        self.awaited().nth(tolerance).is_none() && self.working().any(is_newest)
    }

    /// Updated pods beyond the allowance: those that were created last.
    pub fn escaped(&self) -> impl Iterator<Item = u32> {
        let mut changed: Vec<_> = self.changed().collect();
        // Within one second, a scale-up goes upwards and an update downwards. Either may be right.
        changed.sort_by_key(|index| {
            (self.members.pods.get(index).map(|pod| &pod.metadata.creation_timestamp), *index)
        });
        // By ordinal, as pods that are created in parallel have no order of their own.
        changed.into_iter().skip(self.released as usize).collect::<BTreeSet<_>>().into_iter()
    }
}
