//! A policy's candidate: loading it, who follows it, and how its answers compare.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use trimtab_api::{
    DecisionPolicy, Reason,
    policy::{CandidateStatus, Divergence, Pin},
};
use trimtab_decision::{DecisionKind, text, wire::Mirror};
use trimtab_engine::{
    Backlog, Digest, Outcome, WasmDecision,
    journal::{About, Author, Record},
};
use trimtab_plan::{Cause, time};
use trimtab_runtime::{backoff, metrics::METRICS};

use crate::{
    FAULT_RETRY,
    archive::Role,
    crash_guard::{
        CrashGuard, Slot, self,
    },
    keeper::Followed,
    origin::{
        Origin, self,
    },
    revision::Revision,
};

/// The requests and answers that may wait to be compared. Any more are skipped, never waited for.
const BACKLOG_BYTES: usize = 8 << 20;
/// Each comparison counts as at least this, so that a slow candidate is at most 256 behind.
const LEAST_BYTES: usize = BACKLOG_BYTES / 256;
const EXAMPLES: usize = 5;
const EXAMPLE_BYTES: usize = 512;
/// Subjects whose latest comparison is remembered, so that repeats are not counted.
const SUBJECTS: usize = 50_000;

/// What has been made of `spec.candidate`.
#[derive(Clone, Default)]
pub struct Standing {
    pub tried: Option<i64>,
    pub percent: i32,
    pub pin: Option<Pin>,
    /// None if the spec has no candidate.
    pub revision: Option<Result<Arc<Revision>, Cause>>,
    /// From [`CrashGuard::end`].
    pub trials_ended: Option<u64>,
}

pub async fn run(followed: &Followed, first: &DecisionPolicy, standing: &watch::Sender<Standing>) {
    let context = &followed.context;
    let mut origin =
        Origin::new(context, first.status.clone().and_then(|status| status.candidate?.pin));
    let mut guard = CrashGuard::new(Slot::Candidate, first);
    // A plugin that an earlier host had loaded as the candidate.
    let proven = first.status.as_ref().and_then(|status| Some(&status.candidate.as_ref()?.digest));
    // The `verify` that the loaded candidate has met.
    let mut verified_with = None;
    while let Some(policy) = followed.get() {
        let (spec, tried) = (&policy.spec, policy.metadata.generation);
        let round = async {
            let Some(wanted) = spec.candidate_revision() else {
                origin = Origin::new(context, None);
                context.archive.claim(&followed.uid, Role::Candidate, None);
                guard.forget();
                standing.send_replace(Standing {
                    tried,
                    trials_ended: guard.end(),
                    ..Standing::default()
                });
                return std::future::pending().await;
            };
            let (fetched, changed) =
                origin.read(spec, &wanted.plugin, &origin::hash(&(&wanted, &spec.verify))).await;
            let loaded = standing.borrow().revision.clone().and_then(Result::ok);
            let revision = match (&fetched, loaded) {
                (Ok(fetched), Some(loaded)) if loaded.is(&wanted, fetched) => Ok(loaded),
                (Ok(fetched), _) => {
                    async {
                        let mut _permit = None;
                        if guard.suspects(&wanted, &fetched.digest)
                            || proven != Some(&fetched.digest.to_string())
                        {
                            _permit =
                                Some(guard.begin(followed, tried, &wanted, &fetched.digest).await?);
                        }
                        Revision::load(context, &spec.decision, &wanted, fetched)
                            .await
                            .map(Arc::new)
                    }
                    .await
                }
                // Its source may only be out of reach for a moment.
                (Err(cause), Some(loaded))
                    if cause.reason == Reason::PluginUnavailable
                        && loaded.record.spec == wanted
                        && (spec.verify.is_none() || spec.verify == verified_with) =>
                {
                    Ok(loaded)
                }
                (Err(cause), _) => Err(cause.clone()),
            };
            // With a copy, a restart does not need the registry.
            let (mut copy, mut is_uncopied) = (None, false);
            if let (Ok(fetched), Ok(revision), Some(_)) = (&fetched, &revision, &origin.pin) {
                context.archive.claim(
                    &followed.uid,
                    Role::Candidate,
                    Some(&revision.record.digest),
                );
                match context.archive.keep(&fetched.digest, fetched.bytes.clone()).await {
                    Ok(kept) => copy = kept,
                    Err(cause) => {
                        tracing::warn!("{}", cause.message);
                        is_uncopied = true;
                    }
                }
            } else {
                context.archive.claim(&followed.uid, Role::Candidate, None);
            }
            let refusal = revision.as_ref().err().cloned();
            let may_pass = refusal.as_ref().is_some_and(|cause| {
                cause.reason == Reason::Timeout || cause.reason == Reason::TrialNotRecorded
            });
            let percent = spec.candidate.as_ref().map_or(0, |candidate| candidate.percent);
            if fetched.is_ok() {
                verified_with = spec.verify.clone();
            }
            standing.send_replace(Standing {
                tried,
                percent,
                pin: origin.pin.clone(),
                revision: Some(revision),
                trials_ended: guard.end(),
            });
            tokio::select! {
                () = changed => {}
                () = guard.pause(tried, refusal.as_ref()) => {}
                () = context.archive.lost(copy.as_ref()) => {}
                () = backoff::sleep((may_pass || is_uncopied).then_some(FAULT_RETRY)) => {}
            }
        };
        tokio::select! {
            () = round => {}
            () = followed.edited(&policy) => {}
        }
    }
}

/// A candidate beside one active revision.
pub struct Trial {
    pub revision: Arc<Revision>,
    pub percent: i32,
    pub tally: Arc<Tally>,
}

pub struct Tally {
    pub counts: watch::Sender<CandidateStatus>,
    latest: Mutex<HashMap<About, Digest>>,
    backlog: Backlog,
    /// Comparisons go one at a time, so each revision always has a turn left for deciding.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Tally {
    pub fn starting_from(counts: CandidateStatus) -> Self {
        Self {
            counts: watch::Sender::new(counts),
            latest: Mutex::default(),
            backlog: Backlog::new(BACKLOG_BYTES),
            turn: Default::default(),
        }
    }

    fn count(&self, active: Record, mut candidate: Record) {
        candidate.request["context"]["now"].take();
        let essence = json!([candidate.request, summary(&active), summary(&candidate)]);
        let essence = Digest::of(essence.to_string().as_bytes());
        let mut latest = self.latest.lock();
        if latest.len() >= SUBJECTS {
            latest.clear();
        }
        if latest.insert(active.subject.clone(), essence.clone()) == Some(essence) {
            return;
        }
        self.counts.send_modify(|counts| {
            let (count, result) = match &candidate.fault {
                Some(_) => (&mut counts.faults, "fault"),
                None if candidate.agrees_with(&active) => (&mut counts.agreed, "agreed"),
                None => (&mut counts.diverged, "diverged"),
            };
            *count = count.saturating_add(1);
            METRICS.count_comparison(active.decision, result);
            if result != "agreed" {
                let subject = text::printable(&active.subject.to_string()).into_owned();
                counts.examples.retain(|example| example.subject != subject);
                let (time, active, candidate) =
                    (time::time(active.time), summary(&active), summary(&candidate));
                counts.examples.insert(0, Divergence { subject, time, active, candidate });
                counts.examples.truncate(EXAMPLES);
            }
        });
    }
}

fn summary(record: &Record) -> String {
    let whole = match (&record.fault, record.substance()) {
        (Some(fault), _) => fault.to_string(),
        (None, answer) => json!(answer).to_string().replace(r#","why":{"recheckAt":null}"#, ""),
    };
    text::cut(&text::printable(&whole), EXAMPLE_BYTES).into()
}

impl Trial {
    /// Raising `percent` only adds subjects. All of a Standby's objects go together.
    pub fn is_followed_by(&self, about: &About) -> bool {
        bucket(about) < self.share()
    }

    /// Promotion is one decision for the whole cluster, so it cannot be shared out.
    pub fn share(&self) -> i32 {
        if self.revision.kind == DecisionKind::Promotion { 0 } else { self.percent }
    }

    /// Asks whichever has not answered, off the deciding path, and counts the result.
    pub fn compare<D: WasmDecision>(
        &self,
        about: About,
        request: Arc<D::Request>,
        active: (Arc<Revision>, Option<Outcome<D>>),
        candidate: Option<Outcome<D>>,
    ) {
        let answered: usize = active.1.iter().chain(&candidate).map(Outcome::bytes).sum();
        let bytes = (request.wire_bytes() + answered).max(LEAST_BYTES);
        let Some(room) = self.tally.backlog.reserve(bytes) else {
            return self
                .tally
                .counts
                .send_modify(|counts| counts.skipped = counts.skipped.saturating_add(1));
        };
        let candidate = (self.revision.clone(), candidate);
        let (tally, turn) = (Arc::downgrade(&self.tally), self.tally.turn.clone());
        tokio::spawn(async move {
            let (_room, _turn) = (room, turn.lock().await);
            // The backlog of a candidate that is gone is dropped, or each edit would leave one behind.
            if tally.strong_count() == 0 {
                return;
            }
            if let (Some(active), Some(candidate)) = (
                record::<D>(&about, &request, active).await,
                record::<D>(&about, &request, candidate).await,
            ) && let Some(tally) = tally.upgrade()
            {
                tally.count(active, candidate);
            }
        });
    }
}

async fn record<D: WasmDecision>(
    about: &About,
    request: &D::Request,
    (revision, outcome): (Arc<Revision>, Option<Outcome<D>>),
) -> Option<Record> {
    let outcome = match outcome {
        Some(outcome) => outcome,
        None => revision.call::<D>(revision.prepare::<D>(request.clone()).ok()?.0).await,
    };
    Some(Record::new(about.clone(), Author::default(), request, outcome))
}

/// From 0 to 99, and the same in every release.
fn bucket(about: &About) -> i32 {
    let digest = Digest::of(format!("{}/{}", about.namespace, about.name).as_bytes());
    let number = u32::from_str_radix(digest.short(8), 16);
    (number.unwrap_or_default() % 100) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_takes_about_that_share_of_subjects() {
        let about = |number| About { name: format!("db-{number}"), ..About::default() };
        let followers = (0..2000).filter(|number| bucket(&about(*number)) < 25).count();
        assert!((450..550).contains(&followers), "{followers}");
    }
}
