//! What the one progression asks of the two ways to replace pods.

use std::collections::BTreeSet;

use trimtab_api::{Reason, rollout::BatchPod};

use super::Planner;
use crate::Cause;

/// A way to replace pods. Targets, approval, the deadline, checks, hooks and history are the
/// [`Planner`]'s, which calls these in roughly the order in which they stand.
pub trait Method: Sync {
    /// Takes pods that have left the set off the allowance.
    fn follow_pods(&self, planner: &mut Planner);
    /// Sets the allowance back to the pods that a failed revision has reached.
    fn prepare_retry(&self, planner: &mut Planner);
    /// Takes in an answer's order of pods, which may be empty.
    fn follow_order(&self, planner: &mut Planner, order: Vec<u32>);

    /// The positions of the pods that have the revision because of this rollout.
    fn updated(&self, planner: &Planner) -> BTreeSet<u32>;
    /// Whether enough of the released pods work for the next batch to start.
    fn is_batch_done(&self, planner: &Planner) -> bool;
    /// Whether no old pod of the latest batch is left.
    fn is_batch_replaced(&self, planner: &Planner) -> bool;
    /// The released pod whose turn it is, in words that follow "waiting for".
    fn next_awaited(&self, planner: &Planner) -> Option<String>;
    /// What keeps released pods from being replaced.
    fn obstacle(&self, planner: &Planner) -> Option<Cause>;
    /// Whether the batch stands still through no fault of the revision.
    fn is_obstructed(&self, planner: &Planner) -> bool;
    /// Whether the release has reached the pods, so that they can be late.
    fn is_let_go(&self, planner: &Planner) -> bool;

    /// How much of the release up to `next` pods the set can afford.
    fn clearance(&self, planner: &Planner, next: u32) -> Clearance;
    /// The pods that a release up to `next` would replace.
    fn pods_to_release(&self, planner: &Planner, next: u32) -> HookPods;
    /// Records the pods of that release, before the allowance rises.
    fn record_batch(&self, planner: &mut Planner, next: u32);
    /// Records every pod as the latest batch, although none was released.
    fn record_all_as_batch(&self, planner: &mut Planner);
    /// The pods of the latest batch, while it has yet to pass its afterBatch hook.
    fn owed_to_hook(&self, planner: &Planner) -> HookPods;
    /// Why the revision may not end although every pod that counts has it.
    fn objection_to_end(&self, planner: &Planner) -> Option<Cause>;

    /// Acts on a failure. It returns the reason for `Ready`, and a sentence on the set's state.
    fn after_failure(&self, planner: &mut Planner) -> (Reason, String);
    /// The names of the pods that got the revision without being released.
    fn escaped(&self, planner: &Planner) -> Vec<String>;
    /// Adds the writes that follow from the status.
    fn plan_writes(&self, planner: &mut Planner);
}

/// How much of a release the set can afford.
pub enum Clearance {
    /// Release up to this many pods.
    UpTo(u32),
    /// Release the whole batch, since `unblock` consents to the loss that the cause describes.
    Consented(Cause),
    /// Release nothing.
    Blocked(Cause),
    /// There is nothing to release, as the pods that are left are on their way already.
    AwaitsPods,
}

/// The pods that a hook is told of: by ordinal under a partition, and as they are under eviction.
#[derive(Default)]
pub struct HookPods {
    pub ordinals: Vec<i64>,
    pub pods: Vec<BatchPod>,
}

impl HookPods {
    pub fn is_empty(&self) -> bool {
        self.ordinals.is_empty() && self.pods.is_empty()
    }
}
