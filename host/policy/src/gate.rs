//! Each subject's latest request, and trying a new revision on them before it goes live.

use std::{any::Any, collections::HashMap, sync::Arc, time::Instant};

use kube::{
    Api,
    api::{ApiResource, DynamicObject},
};
use parking_lot::Mutex;
use trimtab_decision::{DecisionKind, Fault, wire::Mirror, with_decision};
use trimtab_engine::{WasmDecision, journal::About};

use crate::{PolicyContext, Subject, revision::Revision, routing};

/// Past this the older half of the requests is forgotten.
const REMEMBERED_BYTES: usize = 16 << 20;

/// A request of any decision, with its subject.
#[derive(Clone)]
pub struct Question {
    pub subject: Arc<Subject>,
    asked: Instant,
    kind: DecisionKind,
    request: Arc<dyn Any + Send + Sync>,
    /// Roughly the memory that it holds.
    pub bytes: usize,
}

impl Question {
    pub fn new<D: WasmDecision>(subject: Arc<Subject>, request: Arc<D::Request>) -> Self {
        let labels = subject.labels.iter().chain(&subject.namespace_labels);
        let labels: usize = labels.map(|(key, value)| key.len() + value.len()).sum();
        let bytes = request.wire_bytes() + labels;
        Self { subject, asked: Instant::now(), kind: D::KIND, bytes, request }
    }

    /// Whether it differs from `other` in more than the time.
    pub fn differs_from(&self, other: &Self) -> bool {
        fn timeless<D: WasmDecision>(question: &Question) -> Option<D::Request> {
            let mut request = question.request.downcast_ref::<D::Request>()?.clone();
            D::context_mut(&mut request).now = Default::default();
            Some(request)
        }
        with_decision!(self.kind, D => timeless::<D>(self) != timeless::<D>(other))
    }

    /// None too if the revision cannot be asked. Its subjects would hold, and say why.
    pub async fn fault_of(&self, revision: &Revision) -> Option<Fault> {
        with_decision!(self.kind, D => self.ask::<D>(revision).await)
    }

    async fn ask<D: WasmDecision>(&self, revision: &Revision) -> Option<Fault> {
        let (request, _) =
            revision.prepare::<D>(self.request.downcast_ref::<D::Request>()?.clone()).ok()?;
        revision.call::<D>(request).await.answer.err()
    }
}

#[derive(Default)]
pub struct Questions(Mutex<(HashMap<About, Question>, usize)>);

impl Questions {
    pub fn remember(&self, question: Question) {
        let (latest, bytes) = &mut *self.0.lock();
        *bytes += question.bytes;
        *bytes -=
            latest.insert(question.subject.about.clone(), question).map_or(0, |old| old.bytes);
        if *bytes > REMEMBERED_BYTES {
            let mut times: Vec<_> = latest.values().map(|question| question.asked).collect();
            let (_, median, _) = times.select_nth_unstable(latest.len() / 2);
            latest.retain(|_, question| question.asked >= *median);
            *bytes = latest.values().map(|question| question.bytes).sum();
        }
    }

    pub fn forget(&self, about: &About) {
        let (latest, bytes) = &mut *self.0.lock();
        *bytes -= latest.remove(about).map_or(0, |old| old.bytes);
    }

    /// `subject` is as [`About`] prints it.
    pub fn latest_about(&self, subject: &str) -> Option<Question> {
        let (latest, _) = &*self.0.lock();
        latest.values().find(|question| question.subject.about.to_string() == subject).cloned()
    }
}

/// The first of the policy's subjects that `new` faults on, and `active` does not.
pub async fn objection(
    context: &PolicyContext,
    policy_uid: &str,
    new: &Revision,
    active: &Revision,
) -> Option<(Question, Fault)> {
    let mut questions: Vec<_> = context
        .questions
        .0
        .lock()
        .0
        .values()
        .filter(|question| question.kind == new.kind)
        .cloned()
        .collect();
    let policies: Vec<_> = context.specs.store().all().cloned().collect();
    questions.retain(|question| {
        let winner = routing::winner(policies.iter().map(Arc::as_ref), new.kind, &question.subject);
        winner.is_some_and(|policy| policy.metadata.uid.as_deref() == Some(policy_uid))
    });
    questions.sort_by_cached_key(|question| question.subject.about.to_string());
    for question in questions {
        let about = &question.subject.about;
        let Some(fault) = question.fault_of(new).await else { continue };
        if is_gone(context, about).await {
            context.questions.forget(about);
        } else if question.fault_of(active).await.is_none() {
            return Some((question, fault));
        }
    }
    None
}

async fn is_gone(context: &PolicyContext, about: &About) -> bool {
    let resource = trimtab_api::resources()
        .into_iter()
        .find(|resource: &ApiResource| resource.kind == about.kind);
    let Some(resource) = resource.filter(|_| !about.name.is_empty()) else { return false };
    let client = context.cluster.client.clone();
    let api: Api<DynamicObject> = match about.namespace.as_str() {
        "" => Api::all_with(client, &resource),
        namespace => Api::namespaced_with(client, namespace, &resource),
    };
    matches!(api.get_opt(&about.name).await, Ok(None))
}
