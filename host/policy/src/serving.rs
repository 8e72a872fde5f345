//! The revisions that serve each policy. The policy controller writes here, and deciders read.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::watch;
use trimtab_plan::Cause;

use crate::{comparison::ServingCandidate, revision::Revision};

/// What answers for the subjects of one policy.
#[derive(Clone)]
pub struct ServingPolicy {
    /// The generation of the spec that was last tried, whether or not it loaded.
    pub tried: Option<i64>,
    /// The active revision, or why there is none.
    pub active: Result<Arc<Revision>, Cause>,
    pub candidate: Option<Arc<ServingCandidate>>,
}

/// Changes whenever a policy's plugin might answer the same request differently, which is with each load.
/// None is ever used twice, so a policy that is dropped and loaded again never seems unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(u64);

/// The policies by UID. One is missing until its first load has been tried.
pub type ByUid = HashMap<String, (Epoch, ServingPolicy)>;

/// All policies that this host has tried to load.
#[derive(Default)]
pub struct Serving {
    policies: watch::Sender<ByUid>,
    epochs: AtomicU64,
}

impl Serving {
    pub fn get(&self, uid: &str) -> Option<(Epoch, ServingPolicy)> {
        self.policies.borrow().get(uid).cloned()
    }

    /// Tells of anything that could change an answer, which includes a change of routing.
    pub fn subscribe(&self) -> watch::Receiver<ByUid> {
        self.policies.subscribe()
    }

    pub fn publish(&self, uid: &str, policy: ServingPolicy) {
        self.policies.send_modify(|all| {
            let next = policy.active.clone();
            if let Some((_, old)) = all.insert(uid.into(), (self.next_epoch(), policy))
                && let Ok(old) = old.active
                && !next.is_ok_and(|next| Arc::ptr_eq(&next, &old))
            {
                old.mark_replaced();
            }
        });
    }

    /// Tells subscribers that routing may have changed, and drops each policy that is no longer followed.
    pub fn policies_changed(&self, is_followed: impl Fn(&str) -> bool) {
        self.policies.send_modify(|all| {
            for (_, (_, dropped)) in all.extract_if(|uid, _| !is_followed(uid)) {
                if let Ok(revision) = dropped.active {
                    revision.mark_replaced();
                }
            }
        });
    }

    fn next_epoch(&self) -> Epoch {
        Epoch(self.epochs.fetch_add(1, Ordering::Relaxed))
    }
}
