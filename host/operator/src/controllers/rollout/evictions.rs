//! Evicts the pods that a plan names, and remembers a refusal for the next plan.

use std::time::Duration;

use kube::{Client, ResourceExt};
use tokio::time::Instant;
use trimtab_api::BatchRollout;
use trimtab_plan::{
    Cause, Effect,
    conditions::Health,
    rollout::{observed::Refusal, pods::Pod, workload::Workload, writes},
};
use trimtab_runtime::{
    backoff::Backoff,
    error::ReconcileError,
    events,
    executor::{Executor, Preconditions},
};

use super::{RolloutContext, daemon_set::DaemonSetReader};

/// A refusal is reported once it has come this often, which takes about half a second.
const REFUSALS_BORNE: u32 = 3;

/// The evictions of one rollout.
#[derive(Default)]
pub(super) struct Evictor {
    refused: Option<Refused>,
}

struct Refused {
    uid: String,
    cause: Cause,
    times: u32,
    backoff: Backoff,
    retry_at: Instant,
}

impl Evictor {
    pub fn refusal(&self) -> Option<Refusal> {
        self.refused.as_ref().map(|refused| Refusal {
            uid: refused.uid.clone(),
            cause: refused.cause.clone(),
            is_lasting: refused.times >= REFUSALS_BORNE,
            may_retry: refused.retry_at <= Instant::now(),
        })
    }

    /// How long until a refused eviction is to be tried again, if a pass that began `since` could not.
    pub fn retry_in(&self, since: Instant) -> Option<Duration> {
        let retry_at = self.refused.as_ref()?.retry_at;
        (retry_at > since).then(|| retry_at.saturating_duration_since(Instant::now()))
    }

    /// Evicts `pods` in order, up to the first refusal, for as long as their plan `stands`.
    pub async fn evict(
        &mut self,
        client: &Client,
        mut executor: Executor<impl Preconditions>,
        rollout: &BatchRollout,
        pods: &[Pod],
        stands: impl Fn() -> bool,
    ) -> Result<(), ReconcileError> {
        let (mut evicted, mut result) = (0, Ok(()));
        for pod in pods {
            if !stands() {
                result = Err(ReconcileError::Stale);
                break;
            }
            match executor.execute(client, &Effect::evict(pod)).await? {
                Ok(_) => evicted += 1,
                Err(error) if error.is_stale() => {
                    result = Err(ReconcileError::Stale);
                    break;
                }
                Err(error) => {
                    self.note_refusal(pod, writes::refused(pod, &error));
                    break;
                }
            }
        }
        if evicted > 0 {
            let event = writes::evicted(&pods[..evicted]);
            events::publish(client, rollout, Health::Reconciling, &event).await;
        }
        result
    }

    fn note_refusal(&mut self, pod: &Pod, cause: Cause) {
        let uid = pod.uid().unwrap_or_default();
        let earlier = self.refused.take().filter(|earlier| earlier.uid == uid);
        let (times, mut backoff) = earlier.map(|it| (it.times, it.backoff)).unwrap_or_default();
        let retry_at = Instant::now() + backoff.next_delay();
        self.refused =
            Some(Refused { uid, cause, times: times.saturating_add(1), backoff, retry_at });
    }
}

/// Whether the watches show no later spec of `set`, and no other spec or orders than `rollout` has. A
/// long list of evictions takes seconds, and after a pause or a new template none of the rest may go.
pub(super) fn still_wanted(
    context: &RolloutContext,
    daemon_set: Option<&DaemonSetReader>,
    set: &Workload,
    rollout: &BatchRollout,
) -> bool {
    let generation = match daemon_set {
        Some(reader) => reader.watched_generation(),
        None => context.workloads.store().latest(set).and_then(|it| it.metadata.generation),
    };
    let is_unedited = context.rollouts.store().latest(rollout).is_some_and(|latest| {
        latest.metadata.generation == rollout.metadata.generation
            && latest.annotations() == rollout.annotations()
    });
    is_unedited && generation <= set.metadata.generation
}
