//! Asks the right plugin about a subject, and records what it said.

use std::{sync::Arc, time::Instant};

use trimtab_api::DecidedBy;
use trimtab_decision::{DecisionKind, wire::Mirror};
use trimtab_engine::{
    Outcome, WasmDecision,
    journal::{Author, Record},
};
use trimtab_plan::{Cause, policy::candidate::is_followed_by};
use trimtab_runtime::{clock, metrics::METRICS};

use crate::{
    comparison::ServingCandidate,
    context::PolicyContext,
    evaluation::{Basis, Evaluation, PolicyVersion},
    question::Question,
    references::Versions,
    revision::Revision,
    route::Route,
    subject::Subject,
};

/// The revisions that a request goes to. The policy and its name are None for a default built-in.
struct Destination {
    policy_name: Option<String>,
    policy: Option<PolicyVersion>,
    active: Arc<Revision>,
    candidate: Option<Arc<ServingCandidate>>,
}

/// One call of one revision.
struct Call<D: WasmDecision> {
    revision: Arc<Revision>,
    request: Arc<D::Request>,
    references: Versions,
    outcome: Outcome<D>,
}

/// Fills in the request's context, calls the plugin and checks its answer.
///
/// `find_route` is called until the subject's policy has been loaded, and its last route is the one used.
pub async fn ask<D: WasmDecision>(
    context: &PolicyContext,
    subject: Subject,
    mut request: D::Request,
    find_route: impl Fn(&Subject) -> Route,
) -> Evaluation<D> {
    let destination = wait_for_destination(context, D::KIND, || find_route(&subject)).await;
    let Destination { policy_name, policy, active, candidate } = match destination {
        Ok(destination) => destination,
        Err(cause) => return Evaluation::not_asked(None, cause),
    };
    D::context_mut(&mut request).now = clock::now();
    let (request, references) = match active.prepare::<D>(request) {
        Ok(prepared) => prepared,
        Err(cause) => return Evaluation::not_asked(Some(decided_by(policy_name, &active)), cause),
    };
    let (subject, started) = (Arc::new(subject), Instant::now());
    let question = Question::new::<D>(subject.clone(), request.clone());
    context.questions.remember(question.clone());

    let canary = call_canary::<D>(candidate.as_deref(), &subject, &request).await;
    let of_candidate = canary.as_ref().map(|call| call.outcome.clone());
    let mut of_active = None;
    let call = match canary {
        Some(call) if call.outcome.answer.is_ok() => call,
        // Where the candidate faults, the active revision answers.
        _ => {
            let call = Call::<D>::make(&active, request.clone(), references).await;
            if call.outcome.answer.is_err() {
                active.faults.send_modify(|faults| faults.add(question));
            }
            if candidate.is_some() {
                of_active = Some(call.outcome.clone());
            }
            call
        }
    };
    if let Some(candidate) = candidate {
        candidate.compare(subject.about.clone(), request, active, of_active, of_candidate);
    }

    let by = decided_by(policy_name, &call.revision);
    call.record(context, &subject, by.clone(), started);
    let Call { revision, references, outcome, .. } = call;
    Evaluation {
        by: Some(by),
        answer: outcome.answer.map_err(Cause::from),
        basis: Some(Basis { subject, policy, revision, references }),
    }
}

async fn wait_for_destination(
    context: &PolicyContext,
    kind: DecisionKind,
    find_route: impl Fn() -> Route,
) -> Result<Destination, Cause> {
    // It subscribes before it looks, so it misses no change.
    let mut changes = context.serving.subscribe();
    loop {
        match find_route() {
            Route::Loading => {
                // This cannot fail, as `context` has the sender.
                let _ = changes.changed().await;
            }
            Route::Unreadable(cause) => return Err(cause),
            Route::Default => {
                let active = context.default_revision(kind).await?;
                return Ok(Destination {
                    policy_name: None,
                    policy: None,
                    active,
                    candidate: None,
                });
            }
            Route::Policy { name, uid, serving, .. } => {
                return Ok(Destination {
                    policy_name: Some(name),
                    policy: Some(PolicyVersion { uid, generation: serving.tried }),
                    active: serving.active?,
                    candidate: serving.candidate,
                });
            }
        }
    }
}

/// Calls the candidate, if the subject follows it and its references can be read.
async fn call_canary<D: WasmDecision>(
    candidate: Option<&ServingCandidate>,
    subject: &Subject,
    request: &D::Request,
) -> Option<Call<D>> {
    let candidate = candidate?;
    if !is_followed_by(&subject.about.namespace, &subject.about.name, candidate.share) {
        return None;
    }
    let (request, references) = candidate.revision.prepare::<D>(request.clone()).ok()?;
    Some(Call::make(&candidate.revision, request, references).await)
}

fn decided_by(policy: Option<String>, revision: &Revision) -> DecidedBy {
    DecidedBy {
        policy,
        plugin: revision.record.spec.plugin.clone(),
        digest: revision.record.digest.clone(),
    }
}

impl<D: WasmDecision> Call<D> {
    async fn make(
        revision: &Arc<Revision>,
        request: Arc<D::Request>,
        references: Versions,
    ) -> Self {
        let outcome = revision.call::<D>(request.clone()).await;
        Self { revision: revision.clone(), request, references, outcome }
    }

    /// Puts the call into the log, the metrics and the journal.
    fn record(&self, context: &PolicyContext, subject: &Subject, by: DecidedBy, started: Instant) {
        let Outcome { answer, usage } = &self.outcome;
        for line in &usage.log {
            tracing::debug!(plugin = by.plugin, line);
        }
        let fault = answer.as_ref().err().map(|fault| fault.reason);
        METRICS.count_decision(D::KIND, started.elapsed(), usage.fuel, fault);

        let Some(journal) = &context.journal else { return };
        let DecidedBy { policy, plugin, digest } = by;
        let author = Author { policy, plugin, digest, limits: self.revision.limits };
        let (about, request, outcome) =
            (subject.about.clone(), self.request.clone(), self.outcome.clone());
        let bytes = request.wire_bytes() + outcome.bytes();
        journal.add_sized(bytes, move || Record::new(about, author, &*request, outcome));
    }
}
