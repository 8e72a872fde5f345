//! Which workloads have had all their pods since their spec last changed.
//!
//! The counters of a workload that has lost a node look just like those at the end of a rollout. Only
//! this record, which is stored in a status, tells the two apart.

use std::collections::BTreeSet;

use kube_core::ObjectMeta;

use crate::hash;

/// How many workloads a status has room for. Any other is Progressing whenever it is short of pods.
const WORKLOADS_KEPT: usize = 500;

/// Carries the record from one status to the next. A workload that is not judged in a pass is dropped.
pub struct RolledOut<'a> {
    old: &'a [String],
    new: BTreeSet<String>,
}

impl<'a> RolledOut<'a> {
    pub fn new(old: &'a [String]) -> Self {
        Self { old, new: BTreeSet::new() }
    }

    /// Whether the workload's present spec has gone out, now or earlier. Under OnDelete it goes out
    /// bit by bit, and has gone as far as it is meant to while the same number of pods are `left_old`.
    pub(super) fn note(&mut self, workload: &ObjectMeta, left_old: i64, is_at_rest: bool) -> bool {
        let uid = workload.uid.as_deref().unwrap_or_default();
        let spec = format!("{uid} {}", workload.generation.unwrap_or_default());
        let mut digest = hash::short(&spec, 10);
        if left_old > 0 && !self.old.contains(&digest) {
            digest = hash::short(&format!("{spec} {left_old}"), 10);
        }
        let has_gone_out = is_at_rest || self.old.contains(&digest);
        if has_gone_out {
            self.new.insert(digest);
        }
        has_gone_out
    }

    /// The record to store.
    pub fn finish(self) -> Vec<String> {
        self.new.into_iter().take(WORKLOADS_KEPT).collect()
    }
}
