//! What came of asking for a decision, and whether the API server still has what it rests on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::ListParams};
use trimtab_api::{DecidedBy, DecisionPolicy, policy::Reference};
use trimtab_decision::{Checked, Decision};
use trimtab_engine::WasmDecision;
use trimtab_plan::{
    Cause,
    policy::{guards::GuardAnswer, outranked::selects_namespaces, routing::Matched},
};
use trimtab_runtime::{
    error::failure,
    parsed::{self, Listed},
};

use crate::{
    inputs::{OpenReference, Reading, Versions},
    respondent::Reply,
    route::{self, RoutedPolicy},
    subject::Subject,
};

/// How soon to ask again after a fault. A timeout can be the machine's doing.
pub const FAULT_RETRY: Duration = Duration::from_secs(15);

/// What came of asking.
pub struct Evaluation<D: Decision> {
    /// The deciding policy's plugin. It is None if there was none to ask.
    pub by: Option<DecidedBy>,
    /// The answer as the guards left it. After an error nothing new may start for the subject, and its
    /// status gives this cause.
    pub answer: Result<Checked<D>, Cause>,
    /// What each guard said.
    pub guards: Vec<GuardAnswer<D>>,
    pub(crate) was_called: bool,
    pub(crate) basis: Option<Basis>,
}

impl<D: Decision> Evaluation<D> {
    pub(crate) fn not_asked(cause: Cause) -> Self {
        Self { by: None, answer: Err(cause), guards: Vec::new(), was_called: false, basis: None }
    }

    /// Whether the deciding policy's plugin was called.
    pub fn was_asked(&self) -> bool {
        self.was_called
    }
}

/// What an answer rests on.
pub(crate) struct Basis {
    subject: Arc<Subject>,
    /// The deciding policy, unless a default built-in answered, and then the guards.
    policies: Vec<PolicyVersion>,
    /// The inputs of the policies that answered. One that did not has allowed nothing.
    relied_on: Vec<Arc<Reading>>,
    /// The inputs of all the policies. A change to any of them may change the answer.
    pub readings: Vec<Arc<Reading>>,
}

impl Basis {
    pub fn new(subject: Arc<Subject>, policies: Vec<PolicyVersion>) -> Self {
        Self { subject, policies, relied_on: Vec::new(), readings: Vec::new() }
    }

    pub fn add<D: WasmDecision>(&mut self, reply: &Reply<D>) {
        if reply.reading.is_empty() {
            return;
        }
        self.readings.push(reply.reading.clone());
        if reply.answer.is_ok() {
            self.relied_on.push(reply.reading.clone());
        }
    }

    fn references(&self) -> impl Iterator<Item = &(OpenReference, Result<Versions, Cause>)> {
        self.relied_on.iter().flat_map(|reading| &reading.references)
    }
}

/// One spec of one policy.
#[derive(PartialEq)]
pub(crate) struct PolicyVersion {
    uid: String,
    generation: Option<i64>,
}

impl PolicyVersion {
    pub fn of(policy: &RoutedPolicy) -> Self {
        Self { uid: policy.uid.clone(), generation: policy.serving.tried }
    }
}

/// The policies and the references behind one evaluation, as the API servers had them.
pub struct PolicySnapshot {
    policies: Listed<DecisionPolicy>,
    references: Vec<(Reference, Versions)>,
    /// The labels of the subject's namespace. They are read only if they can matter.
    namespace_labels: Option<BTreeMap<String, String>>,
}

impl PolicySnapshot {
    pub(crate) async fn read(client: &Client, basis: Option<&Basis>) -> Result<Self, Cause> {
        let api = Api::<DecisionPolicy>::all(client.clone());
        let open: Vec<_> =
            basis.into_iter().flat_map(Basis::references).map(|(open, _)| open).collect();
        let versions = future::try_join_all(open.iter().copied().map(OpenReference::live_versions));
        let all = ListParams::default();
        let (policies, versions) = tokio::join!(parsed::list(&api, &all), versions);
        let policies = policies.map_err(|error| failure("list DecisionPolicies", &error))?;
        let references = open.iter().map(|open| open.resolved.clone()).zip(versions?).collect();
        let may_matter =
            policies.readable.iter().any(selects_namespaces) || !policies.unreadable.is_empty();
        let namespace_labels = match basis.map(|basis| basis.subject.about.namespace.as_str()) {
            Some(name) if may_matter && !name.is_empty() => Some(live_labels(client, name).await?),
            _ => None,
        };
        Ok(Self { policies, references, namespace_labels })
    }

    /// Whether `evaluation` was made under the policies and the references in this snapshot, and from
    /// samples that have not gone stale.
    pub fn supports<D: Decision>(&self, evaluation: &Evaluation<D>) -> bool {
        let Some(basis) = &evaluation.basis else { return false };
        let mut subject = basis.subject.selectable(D::KIND);
        if let Some(labels) = &self.namespace_labels {
            subject.namespace_labels = labels;
        }
        if !evaluation.was_called
            || route::unreadable_match(&self.policies.unreadable, subject).is_some()
        {
            return false;
        }
        let matched = Matched::find(&self.policies.readable, subject);
        let live = matched.asked().map(|policy| PolicyVersion {
            uid: policy.uid().unwrap_or_default(),
            generation: policy.metadata.generation,
        });
        live.collect::<Vec<_>>() == basis.policies
            && basis.references().all(|(open, seen)| self.has(&open.resolved, seen))
            && basis.relied_on.iter().all(|reading| reading.has_fresh_samples())
    }

    fn has(&self, reference: &Reference, seen: &Result<Versions, Cause>) -> bool {
        let mut live = self.references.iter();
        live.any(|(other, versions)| other == reference && seen.as_ref() == Ok(versions))
    }
}

/// It lists the one namespace, because the rollout controller's role has no `get` on them.
async fn live_labels(client: &Client, name: &str) -> Result<BTreeMap<String, String>, Cause> {
    let params = ListParams::default().fields(&format!("metadata.name={name}"));
    let list = Api::<Namespace>::all(client.clone()).list_metadata(&params).await;
    let list = list.map_err(|error| failure("list namespaces", &error))?;
    Ok(list.items.first().map(|namespace| namespace.labels().clone()).unwrap_or_default())
}
