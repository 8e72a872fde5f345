//! Which pods count in a rollout by eviction, while nodes come and go.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use kube_core::ResourceExt;
use trimtab_api::{
    BatchRollout,
    rollout::{RolloutStatus, SkipReason, SkippedPod, UNBLOCKED_REVISION},
};
use trimtab_decision::Timestamp;

use super::{
    members::Members,
    nodes::{Node, Nodes, Placement},
    pods::Pod,
    workload::Workload,
};
use crate::{hash, time};

/// How long a node of the latest batch may call itself not ready before its pod is skipped. Replacing
/// a network agent does that to a node for some seconds. A pod gets as long to start.
const HICCUP_SECONDS: i64 = 30;

/// Enough to tell 5,000 nodes apart, in a status that lists them all.
const KEY_DIGITS: usize = 10;

/// How a status's record names a place.
pub fn key(place: &str) -> String {
    hash::short(place, KEY_DIGITS)
}

/// The places that count, and the pods that do not.
pub struct Roster<'a> {
    pub(super) places: Places,
    pub skipped: Vec<(&'a Pod, SkipReason)>,
    /// Pods that are starting on nodes which are newer than the revision. In a cluster that keeps
    /// growing there is always one, so they count only once they are available or in trouble.
    pub joining: Vec<&'a Pod>,
    /// The nodes from which a taint has driven the DaemonSet's pod.
    pub vacated: Vec<String>,
    /// When a node's time to recover or to join runs out, which no event tells of.
    pub changes_at: Option<Timestamp>,
}

/// What the positions of [`Members`] stand for.
pub(super) enum Places {
    /// A StatefulSet's positions from its first ordinal, but for these, which are sorted.
    Ordinals { skipped: Vec<u32> },
    /// The sorted names of a DaemonSet's nodes.
    Nodes(Vec<String>),
}

impl Roster<'_> {
    /// The skipped pods, for a status.
    pub fn listed(&self) -> impl Iterator<Item = SkippedPod> {
        self.skipped.iter().map(|(pod, reason)| SkippedPod {
            name: pod.name_any(),
            node: pod.destination().into(),
            reason: *reason,
        })
    }
}

impl<'a> Members<'a> {
    /// The pods of a rollout by eviction. Without `nodes`, its status tells which are skipped.
    pub fn by_eviction(
        rollout: &BatchRollout,
        set: &'a Workload,
        pods: impl IntoIterator<Item = &'a Pod>,
        nodes: Option<&Nodes>,
        now: Timestamp,
    ) -> Self {
        let unseen = RolloutStatus::default();
        let places = Places::Ordinals { skipped: Vec::new() };
        let mut census = Census {
            status: rollout.status.as_ref().unwrap_or(&unseen),
            deadline_seconds: rollout.spec.progress_deadline_seconds.into(),
            unblocked: rollout.annotation(UNBLOCKED_REVISION),
            nodes,
            now,
            roster: Roster {
                places,
                skipped: Vec::new(),
                joining: Vec::new(),
                vacated: Vec::new(),
                changes_at: None,
            },
        };
        let mut members = match set.placement() {
            Some(placement) => census.of_daemon_set(set, placement, pods),
            None => census.of_stateful_set(set, pods),
        };
        members.roster = Some(census.roster);
        members
    }
}

/// A [`Roster`] that is being made.
struct Census<'a, 'b> {
    status: &'b RolloutStatus,
    deadline_seconds: i64,
    /// The revision that the user has unblocked.
    unblocked: Option<&'b String>,
    nodes: Option<&'b Nodes>,
    now: Timestamp,
    roster: Roster<'a>,
}

impl<'a, 'b> Census<'a, 'b> {
    fn of_stateful_set(
        &mut self,
        set: &'a Workload,
        pods: impl IntoIterator<Item = &'a Pod>,
    ) -> Members<'a> {
        let mut members = Members::new(set, pods, self.now);
        let mut skipped = Vec::new();
        for (offset, pod) in std::mem::take(&mut members.pods) {
            let of_node =
                if pod.node().is_empty() { None } else { self.why_skipped(pod.node(), None) };
            if let Some(reason) =
                of_node.or_else(|| self.still_down(&pod.name_any(), pod, &members))
            {
                skipped.push(offset);
                self.roster.skipped.push((pod, reason));
            } else {
                members.pods.insert(offset - skipped.len() as u32, pod);
            }
        }
        self.roster.places = Places::Ordinals { skipped };
        members
    }

    fn of_daemon_set(
        &mut self,
        set: &'a Workload,
        placement: &Placement,
        pods: impl IntoIterator<Item = &'a Pod>,
    ) -> Members<'a> {
        // Of two pods on one node, Kubernetes keeps the older.
        let mut own: Vec<_> = pods.into_iter().filter(|pod| set.owns(&pod.metadata)).collect();
        own.sort_by_key(|pod| Reverse((pod.is_terminating(), &pod.metadata.creation_timestamp)));
        let by_node: BTreeMap<&str, &Pod> =
            own.into_iter().map(|pod| (pod.destination(), pod)).collect();

        let mut names: BTreeSet<&str> = by_node.keys().copied().collect();
        names.extend(self.status.batch.iter().map(|pod| pod.node.as_str()));
        names.extend(self.nodes.into_iter().flatten().map(|(name, _)| name.as_str()));

        let mut members = Members::new(set, [], self.now);
        let mut counted = Vec::new();
        for name in names {
            let pod = by_node.get(name).copied();
            let of_node = self.why_skipped(name, Some(placement));
            let may_join = matches!(of_node, None | Some(SkipReason::NodeNotReady));
            if may_join && self.is_joining(name, pod, &members) {
                self.roster.joining.extend(pod);
            } else if let Some(reason) = of_node.or_else(|| self.still_down(name, pod?, &members)) {
                if pod.is_none() && self.node(name).is_some_and(|node| node.repels(placement)) {
                    self.roster.vacated.push(name.into());
                }
                self.roster.skipped.extend(pod.map(|pod| (pod, reason)));
            } else {
                members.pods.extend(pod.map(|pod| (counted.len() as u32, pod)));
                counted.push(name.to_owned());
            }
        }
        self.roster.places = Places::Nodes(counted);
        members
    }

    fn why_skipped(&mut self, name: &str, placement: Option<&Placement>) -> Option<SkipReason> {
        let Some(nodes) = self.nodes else {
            let listed = self.status.skipped_pods.iter().find(|pod| pod.node == name);
            return listed.map(|pod| pod.reason);
        };
        let Some(node) = nodes.get(name) else { return Some(SkipReason::NodeGone) };
        if !node.is_ready() {
            let recovers_by =
                node.reports_trouble_since().map(|it| it.plus_seconds(HICCUP_SECONDS));
            let may_recover = self.is_in_batch(name) && self.lasts_until(recovers_by);
            return if may_recover { None } else { Some(SkipReason::NodeNotReady) };
        }
        // An old pod may stay on a node with a NoSchedule taint, but it would have no successor.
        if placement.is_some_and(|placement| !node.suits(placement)) {
            return Some(SkipReason::NodeUnsuitable);
        }
        None
    }

    /// A pod that was down before and after it was replaced says nothing about the revision. It is
    /// skipped if its DaemonSet's node has no room for it, or if the user has unblocked the revision.
    fn still_down(&mut self, place: &str, pod: &Pod, members: &Members) -> Option<SkipReason> {
        let is_no_better = pod.is_unready()
            && members.is_updated(pod)
            && self.status.revision.as_deref() == Some(pod.revision())
            && self.status.record.were_down.contains(&key(place));
        if !is_no_better {
            return None;
        }
        let has_no_room = members.set.placement().is_some()
            && pod.waiting_reason().is_some_and(|reason| reason == "Unschedulable");
        let is_unblocked = self.unblocked.is_some_and(|revision| revision == pod.revision());
        let created = pod.metadata.creation_timestamp.as_ref().map(time::timestamp);
        let starts_by =
            created.map(|it| it.plus_seconds(HICCUP_SECONDS.min(self.deadline_seconds)));
        let is_skipped = has_no_room || (is_unblocked && !self.lasts_until(starts_by));
        is_skipped.then_some(SkipReason::StillDown)
    }

    fn is_joining(&mut self, name: &str, pod: Option<&Pod>, members: &Members) -> bool {
        let is_starting = pod.is_none_or(|pod| {
            members.is_updated(pod) && !members.is_available(pod) && pod.restarts() == 0
        });
        let created = self.node(name).and_then(|node| node.metadata.creation_timestamp.as_ref());
        let is_new =
            self.status.started_at.as_ref().is_some_and(|started| created >= Some(started));
        let joins_by = created.map(|it| time::timestamp(it).plus_seconds(self.deadline_seconds));
        let is_released = || self.status.record.released_places.contains(&key(name));
        is_starting
            && is_new
            && !self.is_in_batch(name)
            && !is_released()
            && self.lasts_until(joins_by)
    }

    fn node(&self, name: &str) -> Option<&'b Node> {
        Some(self.nodes?.get(name)?)
    }

    fn is_in_batch(&self, node: &str) -> bool {
        self.status.batch.iter().any(|pod| pod.node == node)
    }

    /// Whether `end` is still to come. If so, the roster changes then.
    fn lasts_until(&mut self, end: Option<Timestamp>) -> bool {
        let end = end.filter(|end| *end > self.now);
        self.roster.changes_at = time::earliest(self.roster.changes_at, end);
        end.is_some()
    }
}
