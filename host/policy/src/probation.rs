//! Whether a new revision faults so often that the previous one should come back.

use std::sync::Arc;

use trimtab_api::policy::PolicySpec;
use trimtab_plan::{Cause, time};
use trimtab_runtime::{backoff::Backoff, clock};

use crate::{PolicyContext, active::Standing, gate::Question, origin::Fetched, revision::Revision};

const PROBATION_SECONDS: i32 = 600;
const PROBATION_FAULTS: u32 = 3;
const REMEMBERED_SUBJECTS: usize = 32;
const REMEMBERED_BYTES: usize = 4 << 20;

/// The subjects that a revision has faulted on, each with how often and its latest such request.
#[derive(Clone, Default)]
pub struct Faults(Vec<(u32, Question)>);

impl Faults {
    pub fn add(&mut self, question: Question) {
        let known =
            self.0.iter().position(|(_, other)| other.subject.about == question.subject.about);
        let count = known.map_or(0, |index| self.0.remove(index).0);
        self.0.insert(0, (count.saturating_add(1), question));
        self.0.truncate(REMEMBERED_SUBJECTS);
        // However large they are, enough stay for a rollback to be possible.
        while self.0.len() > PROBATION_FAULTS as usize && self.bytes() > REMEMBERED_BYTES {
            self.0.pop();
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(_, question)| question.bytes).sum()
    }
}

/// Ends with the previous revision, loaded, if the active one keeps faulting while it is new.
pub async fn failure(
    context: &Arc<PolicyContext>,
    standing: &Standing,
    spec: &PolicySpec,
) -> (Arc<Revision>, Fetched, String) {
    let Standing { revision: Some(active), record: Some(record), previous: Some(previous), .. } =
        standing
    else {
        return std::future::pending().await;
    };
    let end = time::timestamp(&record.since)
        .plus_seconds(spec.probation_seconds.unwrap_or(PROBATION_SECONDS).into());
    let (mut changes, mut restored) = (active.faults.subscribe(), None);
    let mut backoff = Backoff::default();
    changes.mark_changed();
    while changes.changed().await.is_ok() && !clock::until(end).is_zero() {
        let Faults(faults) = changes.borrow_and_update().clone();
        if faults.iter().map(|(count, _)| count).sum::<u32>() < PROBATION_FAULTS {
            continue;
        }
        if restored.is_none() {
            let warn = |cause: Cause| {
                tracing::warn!("cannot roll back to {}: {}", previous.spec.plugin, cause.message)
            };
            restored = Revision::restore(context, spec, previous, &standing.signed)
                .await
                .map_err(warn)
                .ok();
        }
        let Some((revision, fetched)) = &restored else {
            // Restoring may ask a registry, and faults can come fast.
            tokio::time::sleep(backoff.next_delay()).await;
            continue;
        };
        let mut own = 0;
        for (count, question) in faults {
            // A request that neither can answer says nothing against the new one.
            own += if question.fault_of(revision).await.is_none() { count } else { 0 };
            if own >= PROBATION_FAULTS {
                let fault = question
                    .fault_of(active)
                    .await
                    .map(|fault| format!(": {fault}"))
                    .unwrap_or_default();
                let (plugin, digest, about) =
                    (&record.spec.plugin, &record.digest, &question.subject.about);
                return (
                    revision.clone(),
                    fetched.clone(),
                    format!(
                        "{plugin} ({digest}) faulted {own} times in its probation, as on {about}{fault}"
                    ),
                );
            }
        }
    }
    std::future::pending().await
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trimtab_decision::promotion::{Promotion, Request};

    use super::*;
    use crate::Subject;

    #[test]
    fn remembered_faults_are_bounded_by_bytes_but_suffice_for_a_rollback() {
        for (request_bytes, kept) in [(0, 32), (500_000, 8), (5_000_000, 3)] {
            let mut request = Request::default();
            request.context.settings = json!("x".repeat(request_bytes)).into();
            let (request, mut faults) = (Arc::new(request), Faults::default());
            for number in 0..40 {
                let mut subject = Subject::default();
                subject.about.name = number.to_string();
                faults.add(Question::new::<Promotion>(Arc::new(subject), request.clone()));
            }
            assert_eq!(faults.0.len(), kept);
        }
    }
}
