//! Asks the right plugin about a subject.

use std::{sync::Arc, time::Instant};

use kube::{
    Api, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use trimtab_api::{DecidedBy, DecisionPolicy, Reason, policy::RevisionSpec};
use trimtab_decision::{Checked, Decision, DecisionKind, wire::Mirror};
use trimtab_engine::{
    Outcome, WasmDecision, builtin,
    journal::{Author, Record},
};
use trimtab_plan::Cause;
use trimtab_runtime::{
    clock,
    error::failure,
    metrics::METRICS,
    parsed::{
        Listed, self,
    },
};

use crate::{
    Loaded, Policies, Subject, candidate::Trial, gate::Question, origin::Fetched,
    references::Versions, revision::Revision, routing,
};

/// What came of asking.
pub struct Evaluation<D: Decision> {
    /// None if no plugin could be asked.
    pub by: Option<DecidedBy>,
    /// An error means that the subject holds, for this cause.
    pub answer: Result<Checked<D>, Cause>,
    basis: Option<Basis>,
}

impl<D: Decision> Evaluation<D> {
    /// Whether a plugin was called, so that an error is its fault.
    pub fn was_asked(&self) -> bool {
        self.basis.is_some()
    }
}

/// What an answer rests on, besides its subject.
struct Basis {
    subject: Arc<Subject>,
    /// Its UID, and the generation that had been tried.
    policy: Option<(Option<String>, Option<i64>)>,
    revision: Arc<Revision>,
    references: Versions,
}

/// The policies and one revision's references, as the API server had them.
pub struct PolicySnapshot {
    policies: Listed<DecisionPolicy>,
    references: Option<(Arc<Revision>, Versions)>,
}

impl PolicySnapshot {
    pub fn supports<D: Decision>(&self, evaluation: &Evaluation<D>) -> bool {
        let (Some(basis), Some((revision, versions))) = (&evaluation.basis, &self.references)
        else {
            return false;
        };
        if routing::unreadable_match(&self.policies.unreadable, D::KIND, &basis.subject).is_some() {
            return false;
        }
        let winner = routing::winner(&self.policies.readable, D::KIND, &basis.subject);
        winner.map(|policy| (policy.uid(), policy.metadata.generation)) == basis.policy
            && Arc::ptr_eq(revision, &basis.revision)
            && *versions == basis.references
    }
}

struct Call<D: Decision> {
    revision: Arc<Revision>,
    request: Arc<D::Request>,
    references: Versions,
    outcome: Outcome<D>,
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
}

/// None unless the subject follows the candidate, and the candidate can be asked.
async fn canary_call<D: WasmDecision>(
    trial: &Trial,
    subject: &Subject,
    request: &D::Request,
) -> Option<Call<D>> {
    if !trial.is_followed_by(&subject.about) {
        return None;
    }
    let (request, references) = trial.revision.prepare::<D>(request.clone()).ok()?;
    Some(Call::make(&trial.revision, request, references).await)
}

fn decided_by(policy: Option<String>, revision: &Revision) -> DecidedBy {
    DecidedBy {
        policy,
        plugin: revision.record.spec.plugin.clone(),
        digest: revision.record.digest.clone(),
    }
}

impl Policies {
    /// Fills in the request's context, calls the plugin and checks its answer.
    ///
    /// Waits while the subject's policy is loading for the first time.
    pub async fn decide<D: WasmDecision>(
        &self,
        subject: Subject,
        mut request: D::Request,
    ) -> Evaluation<D> {
        let hold = |by, cause| Evaluation { by, answer: Err(cause), basis: None };
        let (policy, active, trial) = match self.revision_for(D::KIND, &subject).await {
            Ok(found) => found,
            Err(cause) => return hold(None, cause),
        };
        let name = policy.as_ref().and_then(|policy| policy.name.clone());
        D::context_mut(&mut request).now = clock::now();
        let (request, references) = match active.prepare::<D>(request) {
            Ok(prepared) => prepared,
            Err(cause) => return hold(Some(decided_by(name, &active)), cause),
        };
        let (subject, started) = (Arc::new(subject), Instant::now());
        let question = Question::new::<D>(subject.clone(), request.clone());
        self.0.questions.remember(question.clone());

        let canary = match &trial {
            Some(trial) => canary_call::<D>(trial, &subject, &request).await,
            None => None,
        };
        let of_candidate = canary.as_ref().map(|call| call.outcome.clone());
        let call = match canary.filter(|call| call.outcome.answer.is_ok()) {
            Some(call) => call,
            None => {
                let call = Call::make(&active, request.clone(), references).await;
                if call.outcome.answer.is_err() {
                    active.faults.send_modify(|faults| faults.add(question));
                }
                call
            }
        };
        if let Some(trial) = trial {
            let of_active = Arc::ptr_eq(&call.revision, &active).then(|| call.outcome.clone());
            trial.compare(subject.about.clone(), request, (active, of_active), of_candidate);
        }

        let by = decided_by(name, &call.revision);
        self.record(&subject, by.clone(), &call, started);
        let policy = policy.map(|policy| (policy.uid, policy.generation));
        Evaluation {
            by: Some(by),
            answer: call.outcome.answer.map_err(Cause::from),
            basis: Some(Basis {
                subject,
                policy,
                revision: call.revision,
                references: call.references,
            }),
        }
    }

    fn record<D: WasmDecision>(
        &self,
        subject: &Subject,
        by: DecidedBy,
        call: &Call<D>,
        started: Instant,
    ) {
        let Outcome { answer, usage } = &call.outcome;
        for line in &usage.log {
            tracing::debug!(plugin = by.plugin, line);
        }
        METRICS.count_decision(
            D::KIND,
            started.elapsed(),
            usage.fuel,
            answer.as_ref().err().map(|fault| fault.reason),
        );
        if let Some(journal) = &self.0.journal {
            let DecidedBy { policy, plugin, digest } = by;
            let author = Author { policy, plugin, digest, limits: call.revision.limits };
            let (about, request, outcome) =
                (subject.about.clone(), call.request.clone(), call.outcome.clone());
            let bytes = request.wire_bytes() + outcome.bytes();
            journal.add_sized(bytes, move || Record::new(about, author, &*request, outcome));
        }
    }

    /// Whether the API server still has the policy and references that `evaluation` rests on.
    ///
    /// Watches of different kinds are not ordered, so a subject can be seen before a policy or a
    /// freeze that was created ahead of it, or while an edited policy is still loading. Ask this
    /// before a step that cannot be undone.
    pub async fn still_stands<D: Decision>(
        &self,
        evaluation: &Evaluation<D>,
    ) -> Result<bool, Cause> {
        Ok(self.read_snapshot(evaluation).await?.supports(evaluation))
    }

    /// The reading that [`Self::still_stands`] does, for a caller that has other reads to overlap it with.
    pub async fn read_snapshot<D: Decision>(
        &self,
        evaluation: &Evaluation<D>,
    ) -> Result<PolicySnapshot, Cause> {
        let client = &self.0.cluster.client;
        let api = Api::<DecisionPolicy>::all(client.clone());
        let policies = parsed::list(&api, &ListParams::default()).await;
        let policies = policies.map_err(|error| failure("list DecisionPolicies", &error))?;
        let references = match &evaluation.basis {
            Some(Basis { revision, .. }) => {
                Some((revision.clone(), revision.references.live_versions(client).await?))
            }
            None => None,
        };
        Ok(PolicySnapshot { policies, references })
    }

    /// The policy's metadata has the generation that was last tried.
    async fn revision_for(
        &self,
        kind: DecisionKind,
        subject: &Subject,
    ) -> Result<(Option<ObjectMeta>, Arc<Revision>, Option<Arc<Trial>>), Cause> {
        self.0.specs.until(|store| store.listed).await;
        loop {
            let changed = self.next_change();
            let policy = {
                let store = self.0.specs.store();
                if let Some(cause) = routing::unreadable_match(store.unreadable(), kind, subject) {
                    return Err(cause);
                }
                routing::winner(store.all().map(Arc::as_ref), kind, subject).cloned()
            };
            let Some(policy) = policy else {
                return Ok((None, self.default_revision(kind).await?, None));
            };
            let loaded = self.0.loaded.borrow().get(&policy.uid().unwrap_or_default()).cloned();
            match loaded {
                Some(Loaded { tried, active, candidate, .. }) => {
                    return Ok((
                        Some(ObjectMeta { generation: tried, ..policy.metadata }),
                        active?,
                        candidate,
                    ));
                }
                None => changed.await,
            }
        }
    }

    async fn default_revision(&self, kind: DecisionKind) -> Result<Arc<Revision>, Cause> {
        let name = builtin::default_for(kind);
        let Some(cell) = self.0.defaults.get(&kind).filter(|_| !self.0.required.contains(&kind))
        else {
            let message =
                format!("no DecisionPolicy for {kind} matches, and this host requires one");
            return Err(Cause::new(Reason::PolicyRequired, message));
        };
        let load = || async {
            let bytes = builtin::bytes(name)
                .map_err(|error| Cause::new(Reason::PluginUnavailable, error.to_string()))?;
            let spec =
                RevisionSpec { plugin: format!("builtin:{name}"), ..RevisionSpec::default() };
            Revision::load(&self.0, kind.name(), &spec, &Fetched::new(bytes.into(), None).await)
                .await
                .map(Arc::new)
        };
        cell.get_or_try_init(load).await.cloned()
    }
}
