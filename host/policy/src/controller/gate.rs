//! Replays each subject's latest request on a new revision. The rules are in `trimtab_plan::policy::gate`.

use std::time::Duration;

use futures::future;
use kube::{Api, api::DynamicObject};
use tokio::time::Instant;
use trimtab_decision::DecisionKind;
use trimtab_engine::journal::About;
use trimtab_plan::policy::gate::{self, FaultedReplay, Objection};

use crate::{context::PolicyContext, question::Question, revision::Revision};

/// A replay may wait for its subject's first samples, and those waits overlap.
const REPLAYS_AT_ONCE: usize = 16;
const NEW_REQUEST_POLL: Duration = Duration::from_secs(2);

/// The first objection to `new`, with the request that it is about. The policy's subjects have been
/// able to ask this host since `serving_since`.
pub async fn run(
    context: &PolicyContext,
    policy_uid: &str,
    new: &Revision,
    active: &Revision,
    serving_since: Instant,
) -> Option<(Objection, Question)> {
    context.first_requests.wait(new.kind, serving_since).await;
    for some in latest_questions(context, policy_uid, new.kind).chunks(REPLAYS_AT_ONCE) {
        let replays: Vec<_> = some.iter().map(|question| new.replay(question)).collect();
        for (question, fault) in some.iter().zip(future::join_all(replays).await) {
            let Some(fault) = fault else { continue };
            let about = &question.subject.about;
            let is_subject_gone = is_gone(context, about).await;
            if is_subject_gone {
                context.questions.forget(about);
            }
            let active_faults = !is_subject_gone && active.replay(question).await.is_some();
            let replay =
                FaultedReplay { subject: about.to_string(), fault, is_subject_gone, active_faults };
            if let Some(objection) = gate::judge(&new.record.spec.plugin, replay) {
                return Some((objection, question.clone()));
            }
        }
    }
    None
}

/// The latest request of each subject that the policy is asked about.
pub fn latest_questions(
    context: &PolicyContext,
    policy_uid: &str,
    kind: DecisionKind,
) -> Vec<Question> {
    let policies: Vec<_> = context.policies.store().all().cloned().collect();
    let mut questions = context.questions.of_kind(kind);
    questions.retain(|question| {
        gate::is_replayed(&policies, policy_uid, question.subject.selectable(kind))
    });
    questions.sort_by_cached_key(|question| question.subject.about.to_string());
    questions
}

/// The subject that the gate objected for.
pub struct AwaitedSubject {
    pub subject: String,
    /// The request of that subject which the gate last tried. A host that has just started has none.
    pub tried: Option<Question>,
}

impl AwaitedSubject {
    /// The subject's latest request, if the gate has not tried it.
    pub fn new_request(&self, context: &PolicyContext) -> Option<Question> {
        let latest = context.questions.about(&self.subject)?;
        match &self.tried {
            Some(tried) if !latest.differs_from(tried) => None,
            _ => Some(latest),
        }
    }
}

/// Ends when the subject has a new request. With no subject it never ends.
pub async fn wait_for_new_request(context: &PolicyContext, awaited: Option<AwaitedSubject>) {
    let Some(awaited) = awaited else { return std::future::pending().await };
    loop {
        tokio::time::sleep(NEW_REQUEST_POLL).await;
        if awaited.new_request(context).is_some() {
            return;
        }
    }
}

/// Whether the API server says that the subject does not exist. An error is not taken for that.
async fn is_gone(context: &PolicyContext, about: &About) -> bool {
    if about.name.is_empty() {
        return false;
    }
    let mut resources = trimtab_api::resources().into_iter();
    let Some(resource) = resources.find(|resource| resource.kind == about.kind) else {
        return false;
    };
    let client = context.cluster.client.clone();
    let api: Api<DynamicObject> = match about.namespace.as_str() {
        "" => Api::all_with(client, &resource),
        namespace => Api::namespaced_with(client, namespace, &resource),
    };
    matches!(api.get_opt(&about.name).await, Ok(None))
}
