//! Copies a rollup's conditions to its mirrors, and keeps them there.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use trimtab_api::{
    Reason, StatusRollup,
    rollup::{Mirror, MirrorStatus, RollupStatus},
};
use trimtab_plan::{Cause, conditions::Conditions, json::word};
use trimtab_runtime::{
    backoff::Cooldown,
    clock,
    controller::{ReconcileResult, Reconciler},
    discovery,
    error::{failure, status_code},
    executor::write,
    primary::Primary,
    watch::{
        Watch,
        set::{Connection, WatchSet},
    },
};

use super::{RollupContext, mirror_patch};

const RETRY: Duration = Duration::from_secs(10);

pub struct Mirrors {
    context: Arc<RollupContext>,
    primary: Primary<StatusRollup>,
    watches: WatchSet,
    cooldown: Cooldown,
}

struct Target<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: &'a str,
}

fn target_of(mirror: &Mirror) -> Target<'_> {
    match &mirror.cluster_operator {
        Some(name) => {
            Target { api_version: "config.openshift.io/v1", kind: "ClusterOperator", name }
        }
        None => {
            let [api_version, kind, name] = [&mirror.api_version, &mirror.kind, &mirror.name]
                .map(|text| text.as_deref().unwrap_or_default());
            Target { api_version, kind, name }
        }
    }
}

fn in_words(mirror: &Mirror) -> String {
    let Target { kind, name, .. } = target_of(mirror);
    let part = |before: &str, text: &Option<String>| {
        text.as_ref().map(|text| format!("{before}{text}")).unwrap_or_default()
    };
    let (namespace, cluster) =
        (part(" in ", &mirror.namespace), part(" through ", &mirror.kubeconfig_secret));
    format!("{kind} {name}{namespace}{cluster}{}", part(" as ", &mirror.type_prefix))
}

impl Mirrors {
    pub(super) fn new(
        context: Arc<RollupContext>,
        primary: Primary<StatusRollup>,
        watches: WatchSet,
    ) -> Self {
        Self { context, primary, watches, cooldown: Cooldown::default() }
    }

    async fn watch(
        &mut self,
        rollup: &StatusRollup,
        mirror: &Mirror,
    ) -> Result<(Connection, Arc<Watch<DynamicObject>>), Cause> {
        // Two writers of the same conditions would overwrite each other for ever.
        let age =
            |rollup: &StatusRollup| (rollup.metadata.creation_timestamp.clone(), rollup.name_any());
        let rival = self
            .context
            .rollups
            .store()
            .with_remains()
            .find(|other| other.spec.mirrors.contains(mirror) && age(other) < age(rollup))
            .cloned();
        if let Some(rival) = rival {
            return Err(Cause::new(
                Reason::MirrorTaken,
                format!("the StatusRollup {} writes there", rival.name_any()),
            ));
        }
        let (connection, target) =
            (self.watches.connect(mirror.kubeconfig_secret.as_deref()).await?, target_of(mirror));
        let watch = self.watches.watch(
            &connection,
            target.api_version,
            target.kind,
            mirror.namespace.as_deref(),
        );
        Ok((connection, watch))
    }
}

impl Reconciler for Mirrors {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.cooldown.wait().await;
        self.cooldown.start();
        let (rollup, mut status) = self.primary.get();
        if status.observed_generation.is_none() {
            return Ok(None);
        }
        let mut watched = Vec::new();
        for mirror in &rollup.spec.mirrors {
            watched.push((mirror, self.watch(&rollup, mirror).await));
        }
        self.watches.drop_unused();

        let is_unsettled = AtomicBool::new(false);
        let entries = future::join_all(watched.into_iter().map(async |(mirror, watched)| {
            let target = in_words(mirror);
            let old = status.mirrors.iter().find(|old| old.target == target).cloned();
            let written = old.as_ref().map(|old| old.types.clone()).unwrap_or_default();
            let outcome = match watched {
                Ok((connection, watch)) => {
                    sync(&connection, &watch, mirror, &status, &written).await
                }
                Err(cause) => Err(cause),
            };
            is_unsettled.fetch_or(outcome == Ok(false), Relaxed);
            match outcome {
                Ok(true) => {
                    let types = mirror_patch::conditions(mirror, &status)
                        .iter()
                        .map(|condition| word(&condition["type"]).into())
                        .collect();
                    MirrorStatus { target, synced: true, message: None, types }
                }
                Ok(false) => old.unwrap_or(MirrorStatus {
                    target,
                    message: Some("waiting for its API server".into()),
                    ..MirrorStatus::default()
                }),
                Err(cause) => MirrorStatus {
                    target,
                    synced: false,
                    message: Some(cause.message),
                    types: written,
                },
            }
        }));
        status.mirrors = entries.await;

        let failing = status
            .mirrors
            .iter()
            .filter_map(|entry| Some(format!("{}: {}", entry.target, entry.message.as_ref()?)));
        let failing: Vec<_> = failing.collect();
        let cause = Cause::new(
            if failing.is_empty() { Reason::Synced } else { Reason::MirrorUnreachable },
            failing.join("; "),
        );
        Conditions {
            list: &mut status.conditions,
            generation: rollup.metadata.generation,
            now: clock::now(),
        }
        .set("Mirrored", failing.is_empty(), &cause);
        status
            .conditions
            .retain(|condition| condition.type_ != "Mirrored" || !rollup.spec.mirrors.is_empty());
        self.primary.save(&rollup, status).await?;
        // A conflict need not come of a change, so the watch may have nothing to tell.
        Ok((!failing.is_empty() || is_unsettled.into_inner()).then_some(RETRY))
    }

    async fn report(&mut self, cause: Cause) {
        let (rollup, mut status) = self.primary.get();
        Conditions {
            list: &mut status.conditions,
            generation: rollup.metadata.generation,
            now: clock::now(),
        }
        .set("Mirrored", false, &cause);
        // If the status cannot be written either, the log has said it.
        let _ = self.primary.save(&rollup, status).await;
    }
}

/// False if nothing can be said yet.
///
/// A cluster whose watch is failing is not written to, so it costs the other mirrors no time.
async fn sync(
    connection: &Connection,
    watch: &Watch<DynamicObject>,
    mirror: &Mirror,
    status: &RollupStatus,
    written: &[String],
) -> Result<bool, Cause> {
    let target = target_of(mirror);
    let Some(objects) = watch.store().current() else { return Ok(false) };
    let found = objects?.into_iter().find(|object| object.name_any() == target.name);
    let patch_for = |object: &DynamicObject| {
        mirror_patch::patch(mirror, status, &object.data["status"], written)
    };
    if found.as_deref().is_some_and(|object| patch_for(object).is_none()) {
        return Ok(true);
    }

    let client = &connection.cluster.client;
    let served = discovery::require_kind(client, target.api_version, target.kind).await?;
    if served.namespaced && mirror.namespace.is_none() {
        return Err(Cause::new(
            Reason::NotFound,
            "it is namespaced, and the mirror names no namespace",
        ));
    }
    let api = served.api(client.clone(), mirror.namespace.as_deref());
    let write = async {
        let object = match found {
            Some(object) => DynamicObject::clone(&object),
            None if mirror.cluster_operator.is_none() => return Ok(Err("it does not exist")),
            None => {
                api.create(
                    &write::post_params(),
                    &DynamicObject::new(target.name, &served.resource).data(json!({"spec": {}})),
                )
                .await?
            }
        };
        let patch: Value = patch_for(&object).unwrap_or_default();
        let after = if served.has_status {
            write::patch_status(&api, &object, patch).await?
        } else {
            write::patch(&api, &object, json!({"status": patch})).await?
        };
        kube::Result::Ok(if patch_for(&after).is_none() {
            Ok(())
        } else {
            Err("its schema does not keep these conditions")
        })
    };
    match write.await {
        Ok(outcome) => {
            outcome.map(|()| true).map_err(|message| Cause::new(Reason::NotWritable, message))
        }
        Err(error) if status_code(&error) == Some(409) => Ok(false),
        Err(error) => Err(failure("write it", &error)),
    }
}
