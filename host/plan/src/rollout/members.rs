//! A workload's pods by position.

use std::collections::BTreeMap;

use kube_core::ResourceExt;
use trimtab_api::rollout::BatchPod;
use trimtab_decision::Timestamp;

use super::{
    pods::{NAMED, Pod, PodList},
    roster::{Places, Roster},
    workload::Workload,
};

/// A workload and its pods at one moment.
pub struct Members<'a> {
    pub set: &'a Workload,
    pub now: Timestamp,
    /// The pods by position, from the first ordinal or the first node. A missing pod leaves a gap.
    pub pods: BTreeMap<u32, &'a Pod>,
    /// Whether a scale-down has pods left to remove.
    pub has_surplus: bool,
    /// Under the method Evict, which pods count and which do not.
    pub roster: Option<Roster<'a>>,
}

impl<'a> Members<'a> {
    /// A StatefulSet's pods, of which all count. Pods that it does not own are left out.
    pub fn new(set: &'a Workload, pods: impl IntoIterator<Item = &'a Pod>, now: Timestamp) -> Self {
        let mut members =
            Self { set, now, pods: BTreeMap::new(), has_surplus: false, roster: None };
        for pod in pods.into_iter().filter(|pod| set.owns(&pod.metadata)) {
            let ordinal =
                pod.name_any().rsplit('-').next().and_then(|text| text.parse::<i64>().ok());
            let index =
                ordinal.and_then(|ordinal| u32::try_from(ordinal - set.first_ordinal()).ok());
            match index.filter(|index| *index < set.replicas()) {
                Some(index) => {
                    members.pods.insert(index, pod);
                }
                None => members.has_surplus = true,
            }
        }
        members
    }

    /// How many pods there should be, less those that are skipped.
    pub fn replicas(&self) -> u32 {
        match self.places() {
            None => self.set.replicas(),
            Some(Places::Ordinals { skipped }) => self.set.replicas() - skipped.len() as u32,
            Some(Places::Nodes(nodes)) => nodes.len() as u32,
        }
    }

    fn places(&self) -> Option<&Places> {
        self.roster.as_ref().map(|roster| &roster.places)
    }

    /// When the pod has been, or will have been, ready for `minReadySeconds`.
    fn available_at(&self, pod: &Pod) -> Option<Timestamp> {
        if pod.is_terminating() {
            return None;
        }
        let since = pod.ready_since()?;
        Some(match self.set.min_ready_seconds() {
            // The node's clock may be ahead of ours.
            0 => since.min(self.now),
            seconds => since.plus_seconds(seconds),
        })
    }

    pub fn available_since(&self, pod: &Pod) -> Option<Timestamp> {
        self.available_at(pod).filter(|time| *time <= self.now)
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        self.available_since(pod).is_some()
    }

    /// When the next pod's `minReadySeconds` runs out, which no event tells of.
    pub fn next_to_be_available(&self) -> Option<Timestamp> {
        self.pods
            .values()
            .filter_map(|pod| self.available_at(pod))
            .filter(|time| *time > self.now)
            .min()
    }

    pub fn is_updated(&self, pod: &Pod) -> bool {
        pod.revision() == self.set.update_revision()
    }

    pub fn outdated(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.values().copied().filter(|pod| !self.is_updated(pod))
    }

    /// Whether every pod has the template, and so would any that is created.
    pub fn is_uniform(&self) -> bool {
        // Under OnDelete a new pod always gets the latest template.
        (self.roster.is_some() || self.set.revisions_agree()) && self.outdated().next().is_none()
    }

    /// Whether the set has more or fewer pods than it should.
    pub fn is_scaling(&self) -> bool {
        self.has_surplus || self.pods.len() < self.replicas() as usize
    }

    /// The lowest position with no available pod: the one that an ordered set waits for.
    pub fn first_unavailable(&self) -> Option<u32> {
        (0..self.replicas()).find(|index| !self.is_available_at(*index))
    }

    /// The positions that have no available pod.
    pub fn unavailable(&self) -> PodList {
        self.positions_without(|pod| self.is_available(pod))
    }

    /// The positions that have no pod at all.
    pub fn missing(&self) -> PodList {
        self.positions_without(|_| true)
    }

    /// The positions with no `wanted` pod. It never walks the whole set, whose `replicas` may be in
    /// the billions.
    fn positions_without(&self, wanted: impl Fn(&Pod) -> bool) -> PodList {
        let filled = self.pods.values().filter(|pod| wanted(pod)).count() as u64;
        let lacking = (0..self.replicas())
            .filter(|index| !self.pods.get(index).is_some_and(|pod| wanted(pod)));
        PodList {
            count: u64::from(self.replicas()) - filled,
            names: lacking.take(NAMED).map(|index| self.describe(index)).collect(),
        }
    }

    /// The state of the pod at a position, in a word or two.
    pub fn state_of(&self, index: u32) -> &str {
        match self.pods.get(&index) {
            None => "missing",
            Some(pod) if self.is_available(pod) => "available",
            Some(pod) => pod.trouble().unwrap_or("within minReadySeconds"),
        }
    }

    /// The pod whose name ends in `ordinal`, with its position.
    pub fn at_ordinal(&self, ordinal: i64) -> Option<(u32, &'a Pod)> {
        let index = u32::try_from(ordinal.checked_sub(self.set.first_ordinal())?).ok()?;
        Some((index, *self.pods.get(&index)?))
    }

    pub fn name_of(&self, index: u32) -> String {
        match (self.places(), self.pods.get(&index)) {
            (Some(Places::Nodes(_)), Some(pod)) => pod.name_any(),
            (Some(Places::Nodes(_)), None) => format!("the pod on {}", self.place_of(index)),
            _ => self.place_of(index),
        }
    }

    /// What a pod shares with its successor: its name in a StatefulSet, or its node in a DaemonSet.
    pub fn place_of(&self, index: u32) -> String {
        let offset = match self.places() {
            Some(Places::Nodes(nodes)) => {
                return nodes.get(index as usize).cloned().unwrap_or_default();
            }
            Some(Places::Ordinals { skipped }) => {
                skipped.iter().fold(index, |offset, gap| offset + u32::from(*gap <= offset))
            }
            None => index,
        };
        format!("{}-{}", self.set.name_any(), self.set.first_ordinal() + i64::from(offset))
    }

    /// The position of a recorded pod or of its successor. None if its place no longer counts.
    pub fn position_of(&self, pod: &BatchPod) -> Option<u32> {
        let skipped = match self.places() {
            Some(Places::Nodes(nodes)) => return Some(nodes.binary_search(&pod.node).ok()? as u32),
            Some(Places::Ordinals { skipped }) => skipped.as_slice(),
            None => &[],
        };
        let ordinal: i64 = pod.name.rsplit('-').next()?.parse().ok()?;
        let offset = u32::try_from(ordinal.checked_sub(self.set.first_ordinal())?).ok()?;
        let skipped_below = skipped.binary_search(&offset).err()? as u32;
        (offset < self.set.replicas()).then_some(offset - skipped_below)
    }

    /// The pods at these positions, for a status.
    pub fn recorded(&self, positions: &[u32]) -> Vec<BatchPod> {
        let pods = positions.iter().filter_map(|index| self.pods.get(index));
        pods.map(|pod| BatchPod {
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            node: pod.destination().into(),
        })
        .collect()
    }

    /// Whether there is an available pod at this position.
    pub fn is_available_at(&self, index: u32) -> bool {
        self.pods.get(&index).is_some_and(|pod| self.is_available(pod))
    }

    /// The name and the state, such as `db-2 (CrashLoopBackOff)`.
    pub fn describe(&self, index: u32) -> String {
        let (name, state) = (self.name_of(index), self.state_of(index));
        // The name of a DaemonSet's pod does not tell where to look.
        if matches!(self.places(), Some(Places::Nodes(_))) && self.pods.contains_key(&index) {
            return format!("{name} on {} ({state})", self.place_of(index));
        }
        format!("{name} ({state})")
    }
}
