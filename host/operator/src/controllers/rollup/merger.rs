//! Watches a rollup's sources, asks the plugin, and publishes the conditions.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use trimtab_api::{Reason, StatusRollup, rollup::RollupStatus};
use trimtab_decision::conditions::{
    Conditions as Merging, HOST_TYPES, Merged, STANDARD_TYPES, Status, self,
};
use trimtab_plan::{Cause, conditions::Conditions, health::WorkloadHealth, metadata, time};
use trimtab_policy::{FAULT_RETRY, Subject};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler},
    error::ReconcileError,
    primary::Primary,
    watch::set::WatchSet,
};

use super::{RollupContext, sources};

pub struct Merger {
    context: Arc<RollupContext>,
    primary: Primary<StatusRollup>,
    watches: WatchSet,
    uid: String,
}

impl Merger {
    pub(super) fn new(
        context: Arc<RollupContext>,
        mut primary: Primary<StatusRollup>,
        watches: WatchSet,
    ) -> Self {
        let uid = primary.object().uid().unwrap_or_default();
        Self { context, primary, watches, uid }
    }

    async fn publish(
        &mut self,
        read: &Arc<StatusRollup>,
        status: RollupStatus,
    ) -> Result<(), ReconcileError> {
        self.primary.publish(read, status, |status| &status.conditions).await.map(drop)
    }
}

impl Drop for Merger {
    fn drop(&mut self) {
        self.context.ready_evaluations.lock().remove(&self.uid);
    }
}

impl Reconciler for Merger {
    async fn reconcile(&mut self) -> ReconcileResult {
        let (rollup, mut status) = self.primary.get();
        let home = self.watches.home();
        let mut watches = Vec::new();
        for source in &rollup.spec.sources {
            let mut watch = |api_version, kind| {
                self.watches.watch(&home, api_version, kind, source.namespace.as_deref())
            };
            let pods = WorkloadHealth::is_kind(&source.api_version, &source.kind)
                .then(|| watch("v1", "Pod"));
            watches.push((watch(&source.api_version, &source.kind), pods));
        }
        self.watches.drop_unused();

        let now = clock::now();
        let mut judged = Vec::new();
        for ((level, source), (objects, pods)) in (0..).zip(&rollup.spec.sources).zip(&watches) {
            let pods = pods.as_ref().map_or(Some(Ok(Vec::new())), |pods| pods.store().snapshot());
            // Not yet listed is not absent. Until every watch can tell, the old status stands.
            let Some((objects, pods)) = objects.store().snapshot().zip(pods) else {
                return Ok(Some(Duration::from_secs(5)));
            };
            judged.push(sources::judge(&rollup, level, source, objects, &pods, now));
        }

        let mut wake_at = judged.iter().filter_map(|source| source.wake_at).min();
        let version_awaits = judged.iter().find_map(|source| source.version_awaits.clone());
        let (for_plugin, stored) =
            judged.into_iter().map(|source| (source.for_plugin, source.status)).unzip();
        let request = conditions::Request {
            context: Default::default(),
            rollup: metadata::meta(&rollup.metadata),
            sources: for_plugin,
            previous: merged_conditions(&status).collect(),
        };
        let subject = Subject::of(&*rollup);
        let evaluation = self.context.policies.decide::<Merging>(subject, request).await;

        (status.sources, status.decided_by) = (stored, evaluation.by.clone());
        match &evaluation.answer {
            Ok(answer) => {
                wake_at = wake_at.into_iter().chain(answer.why.recheck_at).min();
                show(&rollup, &mut status, &answer.conditions);
            }
            Err(cause) => show_trouble(&rollup, &mut status, cause),
        }
        show_version(&rollup, &mut status, version_awaits);
        let retry = evaluation.answer.is_err().then_some(FAULT_RETRY);
        if trimtab_api::is_true(&status.conditions, "Ready") {
            self.context.ready_evaluations.lock().insert(self.uid.clone(), Arc::new(evaluation));
        } else {
            self.context.ready_evaluations.lock().remove(&self.uid);
        }
        self.publish(&rollup, status).await?;
        Ok(wake_at.map(clock::until).into_iter().chain(retry).min())
    }

    async fn report(&mut self, cause: Cause) {
        let (rollup, mut status) = self.primary.get();
        show_trouble(&rollup, &mut status, &cause);
        // If the status cannot be written either, the log has said it.
        let _ = self.publish(&rollup, status).await;
    }
}

/// The conditions that came from a plugin.
pub fn merged_conditions(status: &RollupStatus) -> impl Iterator<Item = conditions::Condition> {
    let merged = status
        .conditions
        .iter()
        .filter(|condition| !HOST_TYPES.contains(&condition.type_.as_str()));
    merged.map(|condition| conditions::Condition {
        type_: condition.type_.clone(),
        status: serde_json::from_value(condition.status.as_str().into()).unwrap_or_default(),
        reason: condition.reason.clone(),
        message: condition.message.clone(),
        since: time::timestamp(&condition.last_transition_time),
    })
}

fn show(rollup: &StatusRollup, status: &mut RollupStatus, merged: &[Merged]) {
    status.observed_generation = rollup.metadata.generation;
    status.conditions.retain(|old| {
        HOST_TYPES.contains(&old.type_.as_str()) || merged.iter().any(|new| new.type_ == old.type_)
    });
    Conditions {
        list: &mut status.conditions,
        generation: rollup.metadata.generation,
        now: clock::now(),
    }
    .set_merged(merged);
}

/// With no answer, Degraded says why and the rest stay as they were.
fn show_trouble(
    rollup: &StatusRollup,
    status: &mut RollupStatus,
    Cause { reason, message }: &Cause,
) {
    let mut merged: Vec<_> = merged_conditions(status)
        .map(|old| Merged::new(&old.type_, old.status, &old.reason, &old.message))
        .collect();
    if merged.is_empty() {
        merged =
            STANDARD_TYPES.map(|(type_, _)| Merged::new(type_, Status::Unknown, reason.as_str(), "")).into();
    }
    merged.retain(|condition| condition.type_ != "Degraded");
    merged.push(Merged::new("Degraded", Status::True, reason.as_str(), message));
    show(rollup, status, &merged);
}

fn show_version(rollup: &StatusRollup, status: &mut RollupStatus, awaits: Option<String>) {
    let Some(version) = &rollup.spec.version else {
        status.version = None;
        return status.conditions.retain(|condition| condition.type_ != "VersionReached");
    };
    let awaits = awaits.or_else(|| {
        (!trimtab_api::is_true(&status.conditions, "Available"))
            .then(|| "the rollup is not Available".into())
    });
    if awaits.is_none() {
        status.version = Some(version.clone());
    }
    let is_reached = status.version.as_ref() == Some(version);
    let cause = match awaits.filter(|_| !is_reached) {
        Some(awaits) => {
            Cause::new(Reason::VersionPending, format!("waiting for {version}: {awaits}"))
        }
        None => Cause::new(Reason::VersionReached, ""),
    };
    Conditions {
        list: &mut status.conditions,
        generation: rollup.metadata.generation,
        now: clock::now(),
    }
    .set("VersionReached", is_reached, &cause);
}

#[cfg(test)]
mod tests {
    use trimtab_plan::conditions::{
        Health, self,
    };

    use super::*;

    #[test]
    fn a_panic_shows_as_degraded_and_leaves_the_rest() {
        let (rollup, mut status) =
            (StatusRollup::new("r", Default::default()), RollupStatus::default());
        show(&rollup, &mut status, &[Merged::new("Available", Status::True, "Up", "")]);
        assert!(trimtab_api::is_true(&status.conditions, "Ready"));

        show_trouble(&rollup, &mut status, &Cause::new(Reason::Panic, "oops"));
        assert_eq!(
            conditions::health(&status.conditions),
            Some((Health::Stalled, Cause::new(Reason::Panic, "oops")))
        );
        assert!(
            trimtab_api::is_true(&status.conditions, "Available")
                && trimtab_api::is_true(&status.conditions, "Degraded")
        );
    }
}
