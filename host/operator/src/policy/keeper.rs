//! The task that follows one DecisionPolicy: it loads each revision, swaps it in, and reports.

use std::{borrow::Cow, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use kube::{Api, ResourceExt};
use trimtab_api::{
    DecisionPolicy, find_condition,
    policy::{LoadedRevision, PolicyStatus},
};
use trimtab_decision::{DecisionKind, FaultReason};
use trimtab_engine::{Digest, PluginRef};

use super::{
    Loaded, Shared,
    revision::{Revision, blocking},
    source::{Bytes, Source},
};
use crate::{
    backoff::{self, Backoff},
    cluster::{describe, events, failure, status_code, watch::View, write},
    report::{Cause, Conditions, Health},
};

pub struct Keeper {
    shared: Arc<Shared>,
    name: String,
    uid: String,
    active: Option<Arc<Revision>>,
    /// The active plugin, while it may still have to be copied. None for a built-in.
    bytes: Option<(Digest, Arc<Bytes>)>,
    /// Why the spec's revision is not the active one.
    refusal: Option<Cause>,
    /// Whether the active revision would survive a restart, and why.
    retained: Option<(bool, Cause)>,
    /// Whether something failed that may work unchanged a little later.
    retry: bool,
}

impl Keeper {
    pub(super) fn new(shared: Arc<Shared>, policy: &DecisionPolicy) -> Self {
        Self {
            shared,
            name: policy.name_any(),
            uid: policy.uid().unwrap_or_default(),
            active: None,
            bytes: None,
            refusal: None,
            retained: None,
            retry: false,
        }
    }

    fn find(&self, view: &View<DecisionPolicy>) -> Option<Arc<DecisionPolicy>> {
        view.named(&self.name)
            .filter(|policy| policy.metadata.uid.as_ref() == Some(&self.uid))
            .cloned()
    }

    pub async fn run(mut self) {
        let mut backoff = Backoff::default();
        let mut opened: Option<(String, Source)> = None;
        loop {
            let Some(policy) = self.find(&self.shared.specs.view()) else { return };
            let reference = &policy.spec.revision.plugin;
            opened.take_if(|(open, _)| open != reference);
            let (_, source) = opened
                .get_or_insert_with(|| (reference.clone(), Source::open(&self.shared, reference)));
            let (bytes, source_changed) = source.read().await;
            self.load(&policy, bytes).await;

            if !self.retry {
                backoff.reset();
            }
            let generation = policy.metadata.generation;
            tokio::select! {
                () = self.keep_reporting(generation) => {}
                () = source_changed => {}
                () = self.shared.archive.lost(self.bytes.as_ref().map(|(digest, _)| digest)) => {}
                () = backoff::sleep(self.retry.then(|| backoff.next())) => {}
            }
        }
    }

    /// Tries the spec's revision and, failing that and lacking another, the last good one.
    async fn load(&mut self, policy: &DecisionPolicy, bytes: Result<Bytes, Cause>) {
        self.retry = false;
        let recorded = policy.status.as_ref().and_then(|status| status.active.as_ref());
        self.refusal = match bytes {
            Ok(bytes) => self.activate(policy, None, bytes).await.err(),
            Err(cause) => Some(cause),
        };
        if let (None, Some(refusal), Some(recorded)) =
            (&self.active, self.refusal.clone(), recorded)
            && let Err(cause) = self.restore(policy, recorded).await
        {
            let message = format!(
                "{}; the last good revision cannot be restored: {}",
                refusal.message, cause.message
            );
            self.refusal = Some(Cause::new(refusal.reason, message));
            self.retry = true;
        }

        self.retain().await;

        let active = match (&self.active, &self.refusal) {
            (Some(revision), _) => Ok(revision.clone()),
            (None, refusal) => {
                let cause = refusal.as_ref().map_or("", |refusal| &refusal.message);
                Err(Cause::new(
                    "PolicyNotLoaded",
                    format!("the policy {} has no loaded plugin: {cause}", self.name),
                ))
            }
        };
        let loaded = Loaded { tried: policy.metadata.generation, active };
        // Also when it is the same: its references may have changed while nobody was listening.
        self.shared.loaded.send_modify(|all| drop(all.insert(self.uid.clone(), loaded)));
    }

    async fn restore(
        &mut self,
        policy: &DecisionPolicy,
        recorded: &LoadedRevision,
    ) -> Result<(), Cause> {
        let lost = |message: String| Cause::new("PluginUnavailable", message);
        let digest: Digest = recorded.digest.parse().map_err(lost)?;
        let copy = self.shared.archive.fetch(&digest).await;
        let bytes = match copy.map_err(|error| failure("read its copy", &error))? {
            Some(bytes) => Cow::Owned(bytes),
            None => {
                let (bytes, _) = Source::open(&self.shared, &recorded.spec.plugin).read().await;
                // A built-in is whatever this release ships under that name.
                bytes
                    .ok()
                    .filter(|bytes| is_builtin(recorded) || Digest::of(bytes) == digest)
                    .ok_or_else(|| lost(format!("no copy of {digest} is left")))?
            }
        };
        self.activate(policy, Some(recorded), bytes).await
    }

    /// Makes `bytes` the active plugin, with the settings of the spec or of a `restored` record.
    async fn activate(
        &mut self,
        policy: &DecisionPolicy,
        restored: Option<&LoadedRevision>,
        bytes: Bytes,
    ) -> Result<(), Cause> {
        let spec = restored.map_or(&policy.spec.revision, |record| &record.spec);
        let (digest, bytes) = blocking(move || (Digest::of(&bytes), Arc::new(bytes))).await;
        let is_same =
            |record: &LoadedRevision| record.spec == *spec && record.digest == digest.to_string();

        let revision = match self.active.clone().filter(|active| is_same(&active.record)) {
            Some(unchanged) => unchanged,
            None => {
                let kind = policy.spec.decision.parse::<DecisionKind>();
                let kind =
                    kind.map_err(|error| Cause::new("UnknownDecision", error.to_string()))?;
                let revision = Revision::load(&self.shared, kind, spec, bytes.clone())
                    .await
                    // A busy machine is no reason to give up on a revision.
                    .inspect_err(|cause| {
                        self.retry |= cause.reason == FaultReason::Timeout.to_string()
                    })?;
                Arc::new(revision)
            }
        };

        self.bytes = (!is_builtin(&revision.record)).then_some((digest, bytes));
        self.retained = self.bytes.is_none().then(|| (true, Cause::new("BuiltIn", "")));
        self.active = Some(revision);
        Ok(())
    }

    async fn retain(&mut self) {
        let Some((digest, bytes)) = &self.bytes else { return };
        self.retained = Some(
            match self.shared.archive.keep(&self.uid, digest, bytes.clone()).await {
                Ok(true) => (true, Cause::new("CopyKept", "")),
                Ok(false) => {
                    self.bytes = None;
                    let message = "the plugin does not fit in a ConfigMap, so only the state folder has a copy";
                    (false, Cause::new("TooLargeForConfigMap", message))
                }
                Err(cause) => {
                    self.retry = true;
                    (false, cause)
                }
            },
        );
    }

    /// Keeps the status true, and passes on changes of references, until the spec changes.
    async fn keep_reporting(&self, generation: Option<i64>) {
        let mut backoff = Backoff::default();
        loop {
            let references_changed: BoxFuture<()> = match &self.active {
                Some(revision) => revision.references.next_change().boxed(),
                None => std::future::pending().boxed(),
            };
            let Some(seen) = self.find(&self.shared.specs.view()) else { return };
            let retry = match self.report(generation).await {
                Ok(()) => None,
                Err(error) => {
                    if status_code(&error) != Some(409) {
                        tracing::warn!(
                            error = describe(&error),
                            "cannot write the status of the policy {}",
                            self.name
                        );
                    }
                    Some(backoff.next())
                }
            };
            if seen.metadata.generation != generation {
                return;
            }
            let edited = |view: &View<_>| {
                self.find(view).is_none_or(|now| now.resource_version() != seen.resource_version())
            };
            tokio::select! {
                biased;
                () = references_changed => self.shared.loaded.send_modify(|_| {}),
                () = self.shared.specs.until(edited) => {}
                () = backoff::sleep(retry) => {}
            }
        }
    }

    async fn report(&self, generation: Option<i64>) -> kube::Result<()> {
        let client = &self.shared.cluster.client;
        let api = Api::<DecisionPolicy>::all(client.clone());
        let live = api.get_opt(&self.name).await?;
        let Some(mut live) = live.filter(|live| live.metadata.uid.as_ref() == Some(&self.uid))
        else {
            return Ok(());
        };
        let old = live.status.take().unwrap_or_default();
        let (health, cause) = self.health();
        let new = self.status(&old, generation, health, &cause);
        if new == old {
            return Ok(());
        }
        let said = find_condition(&old.conditions, "Ready")
            .map(|ready| Cause::new(&ready.reason, &ready.message));
        let is_news = said.as_ref() != Some(&cause) || new.active != old.active;
        live.status = Some(new);
        write::replace_status(&api, &live).await?;
        if is_news {
            events::publish(client, &live, health, &cause).await;
        }
        Ok(())
    }

    fn health(&self) -> (Health, Cause) {
        let Some(active) = &self.active else {
            let Cause { reason, message } =
                self.refusal.clone().unwrap_or_else(|| Cause::new("NotLoaded", ""));
            return (Health::Stalled, Cause::new(reason, format!("{message}; its subjects hold")));
        };
        let plugin = format!("{} ({})", active.record.spec.plugin, active.record.digest);
        match (&self.refusal, active.references.read()) {
            (Some(Cause { reason, message }), _) => {
                (Health::Stalled, Cause::new(reason, format!("{message}; {plugin} stays active")))
            }
            (None, Err(unreadable)) => (Health::Stalled, unreadable),
            (None, Ok(_)) => (Health::Ready, Cause::new("Active", format!("{plugin} is active"))),
        }
    }

    fn status(
        &self,
        old: &PolicyStatus,
        generation: Option<i64>,
        health: Health,
        cause: &Cause,
    ) -> PolicyStatus {
        let mut status = old.clone();
        status.observed_generation = generation;
        // With nothing loaded the record stays, since a later try may yet restore it.
        if let Some(Revision { record, .. }) = self.active.as_deref() {
            let is_same =
                |other: &LoadedRevision| other.spec == record.spec && other.digest == record.digest;
            if !status.active.as_ref().is_some_and(is_same) {
                status.previous = status.active.replace(record.clone());
            }
        }
        let mut conditions = Conditions { list: &mut status.conditions, generation };
        conditions.set_health(health, cause);
        let (retained, why) = self.retained.clone().unwrap_or((false, Cause::new("NotLoaded", "")));
        conditions.set("Retained", retained, &why);
        status
    }
}

fn is_builtin(record: &LoadedRevision) -> bool {
    matches!(record.spec.plugin.parse(), Ok(PluginRef::Builtin(_)))
}
