//! Whether a new revision faults so often that the previous one should come back.

use std::sync::Arc;

use trimtab_api::policy::PolicySpec;

use super::{Shared, active::Standing, gate::Question, origin::Fetched, revision::Revision};
use crate::{clock, report::Cause};

const PROBATION_SECONDS: i32 = 600;
const PROBATION_FAULTS: u32 = 3;

/// The subjects that a revision has faulted on, each with how often and its latest such request.
#[derive(Clone, Default)]
pub struct Faults(Vec<(u32, Question)>);

impl Faults {
    pub fn add(&mut self, question: Question) {
        const SUBJECTS: usize = 32;
        let known =
            self.0.iter().position(|(_, other)| other.subject.about == question.subject.about);
        let count = known.map_or(0, |index| self.0.remove(index).0);
        self.0.insert(0, (count.saturating_add(1), question));
        self.0.truncate(SUBJECTS);
    }
}

/// Ends with the previous revision, loaded, if the active one keeps faulting while it is new.
pub async fn failure(
    shared: &Arc<Shared>,
    standing: &Standing,
    spec: &PolicySpec,
) -> (Arc<Revision>, Fetched, String) {
    let Standing { revision: Some(active), record: Some(record), previous: Some(previous), .. } =
        standing
    else {
        return std::future::pending().await;
    };
    let end = clock::timestamp(&record.since)
        .plus_seconds(spec.probation_seconds.unwrap_or(PROBATION_SECONDS).into());
    let (mut changes, mut restored) = (active.faults.subscribe(), None);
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
            restored = Revision::restore(shared, spec, previous).await.map_err(warn).ok();
        }
        let Some((revision, fetched)) = &restored else { continue };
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
