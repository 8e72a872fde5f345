//! Asks the right plugin about a subject.

use std::sync::Arc;

use kube::{
    Api, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use trimtab_api::{DecidedBy, DecisionPolicy, policy::RevisionSpec};
use trimtab_decision::{Checked, Context, Decision, DecisionKind};
use trimtab_engine::{
    WasmDecision, builtin,
    journal::{Author, Record},
};

use super::{Loaded, Policies, Subject, references::Versions, revision::Revision, routing};
use crate::{cluster::failure, report::Cause, subject};

/// What came of asking.
pub struct Ruling<D: Decision> {
    /// None if no plugin could be asked.
    pub by: Option<DecidedBy>,
    /// An error means that the subject holds, for this cause.
    pub answer: Result<Checked<D>, Cause>,
    basis: Option<Basis>,
}

impl<D: Decision> Ruling<D> {
    /// Whether a plugin was called, so that an error is its fault.
    pub fn was_asked(&self) -> bool {
        self.basis.is_some()
    }
}

/// What an answer rests on, besides its subject.
struct Basis {
    subject: Subject,
    /// Its UID, and the generation that had been tried.
    policy: Option<(Option<String>, Option<i64>)>,
    revision: Arc<Revision>,
    references: Versions,
}

impl Policies {
    /// Fills in the request's context, calls the plugin and checks its answer.
    ///
    /// Waits while the subject's policy is loading for the first time.
    pub async fn decide<D: WasmDecision>(
        &self,
        subject: Subject,
        mut request: D::Request,
    ) -> Ruling<D> {
        let hold = |by, cause| Ruling { by, answer: Err(cause), basis: None };
        let (policy, revision) = match self.revision_for(D::KIND, &subject).await {
            Ok(found) => found,
            Err(cause) => return hold(None, cause),
        };
        let by = Some(DecidedBy {
            policy: policy.as_ref().and_then(|policy| policy.name.clone()),
            plugin: revision.record.spec.plugin.clone(),
            digest: revision.record.digest.clone(),
        });
        let (references, versions) = match revision.references.read() {
            Ok(read) => read,
            Err(cause) => return hold(by, cause),
        };

        let context = D::context_mut(&mut request);
        *context = Context {
            now: subject::timestamp(&subject::now()),
            settings: revision.settings.clone(),
            references,
            extra: std::mem::take(&mut context.extra),
        };
        let request = Arc::new(request);
        let outcome = revision.call::<D>(request.clone()).await;
        if let (Some(journal), Some(DecidedBy { policy, plugin, digest })) =
            (&self.0.journal, by.clone())
        {
            let author = Author { policy, plugin, digest, limits: revision.limits };
            let (about, outcome) = (subject.about.clone(), outcome.clone());
            journal.add(move || Record::new(about, author, &*request, outcome));
        }
        for line in &outcome.usage.log {
            tracing::debug!(plugin = revision.record.spec.plugin, line);
        }
        self.0
            .metrics
            .count_decision(D::KIND, outcome.answer.as_ref().err().map(|fault| fault.reason));
        let policy = policy.map(|policy| (policy.uid, policy.generation));
        Ruling {
            by,
            answer: outcome.answer.map_err(Cause::from),
            basis: Some(Basis { subject, policy, revision, references: versions }),
        }
    }

    /// Whether the API server still has the policy and references that `ruling` rests on.
    ///
    /// Watches of different kinds are not ordered, so a subject can be seen before a policy or a
    /// freeze that was created ahead of it, or while an edited policy is still loading. Ask this before a step that cannot be undone.
    pub async fn still_stands<D: Decision>(&self, ruling: &Ruling<D>) -> Result<bool, Cause> {
        let Some(basis) = &ruling.basis else { return Ok(false) };
        let client = &self.0.cluster.client;
        let policies =
            Api::<DecisionPolicy>::all(client.clone()).list(&ListParams::default()).await;
        let policies = policies.map_err(|error| failure("list DecisionPolicies", &error))?;
        let winner = routing::winner(&policies, D::KIND, &basis.subject);
        Ok(winner.map(|policy| (policy.uid(), policy.metadata.generation)) == basis.policy
            && basis.revision.references.live_versions(client).await? == basis.references)
    }

    /// The policy's metadata has the generation that was last tried.
    async fn revision_for(
        &self,
        kind: DecisionKind,
        subject: &Subject,
    ) -> Result<(Option<ObjectMeta>, Arc<Revision>), Cause> {
        self.0.specs.until(|view| view.listed).await;
        loop {
            let changed = self.next_change();
            let policy =
                routing::winner(self.0.specs.view().all().map(Arc::as_ref), kind, subject).cloned();
            let Some(policy) = policy else {
                return Ok((None, self.default_revision(kind).await?));
            };
            let loaded = self.0.loaded.borrow().get(&policy.uid().unwrap_or_default()).cloned();
            match loaded {
                Some(Loaded { tried, active }) => {
                    return Ok((
                        Some(ObjectMeta { generation: tried, ..policy.metadata }),
                        active?,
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
            return Err(Cause::new("PolicyRequired", message));
        };
        let load = || async {
            let bytes = builtin::bytes(name)
                .map_err(|error| Cause::new("PluginUnavailable", error.to_string()))?;
            let spec =
                RevisionSpec { plugin: format!("builtin:{name}"), ..RevisionSpec::default() };
            Revision::load(&self.0, kind, &spec, Arc::new(bytes.into())).await.map(Arc::new)
        };
        cell.get_or_try_init(load).await.cloned()
    }
}
