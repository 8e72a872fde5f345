//! The reconciler that copies a rollup's conditions to its mirrors, and keeps them there.

mod observe;

use std::sync::Arc;

use futures::future;
use kube::api::DynamicObject;
use trimtab_api::{
    StatusRollup,
    rollup::{Mirror, RollupStatus},
};
use trimtab_plan::{
    Cause,
    rollup::mirror::{self, MirrorSync, MirrorTarget, SyncState},
};
use trimtab_runtime::{
    backoff::Cooldown,
    clock,
    controller::{ReconcileResult, Reconciler, Wakeup},
    discovery, executor,
    primary::Primary,
    watch::set::WatchSet,
};

use self::observe::WatchedMirror;
use super::{RollupContext, served_resource};

/// Writes the mirrors of one rollup.
pub struct MirrorWriter {
    context: Arc<RollupContext>,
    primary: Primary<StatusRollup>,
    watches: WatchSet,
    cooldown: Cooldown,
}

impl Reconciler for MirrorWriter {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.cooldown.wait().await;
        self.cooldown.start();
        let (rollup, status) = self.primary.get();
        if status.observed_generation.is_none() {
            // The merger has not written any conditions yet.
            return Ok(None);
        }
        let watched = observe::mirrors(&mut self.watches, &self.context.rollups, &rollup).await;

        // The mirrors are written side by side, so that a slow cluster delays no other.
        let syncs = rollup.spec.mirrors.iter().zip(watched).map(async |(mirror, watched)| {
            sync(mirror, &status, watched).await.unwrap_or_else(SyncState::Failed)
        });
        let states = future::join_all(syncs).await;

        let update = mirror::report(&rollup, states, clock::now());
        self.primary.save(&rollup, update.status).await?;
        Ok(update.retry_after)
    }

    async fn report(&mut self, cause: Cause) {
        let rollup = self.primary.object();
        // If the status cannot be written either, the log has said it.
        let _ = self.primary.save(&rollup, mirror::failed(&rollup, &cause, clock::now())).await;
    }
}

impl MirrorWriter {
    pub(super) fn new(
        context: &Arc<RollupContext>,
        rollup: &Arc<StatusRollup>,
        wakeup: Wakeup,
    ) -> Self {
        Self {
            context: context.clone(),
            primary: Primary::new(&context.client, &context.rollups, rollup),
            watches: context.watch_pool.watch_set(wakeup),
            cooldown: Cooldown::default(),
        }
    }
}

/// Plans and executes the writes to one mirror. A cluster whose watch is failing is sent no request,
/// so it costs the pass no time.
async fn sync(
    mirror: &Mirror,
    status: &RollupStatus,
    watched: Result<WatchedMirror, Cause>,
) -> Result<SyncState, Cause> {
    let WatchedMirror { client, objects } = watched?;
    let Some(objects) = objects.store().current() else {
        return Ok(SyncState::Pending);
    };
    let plan = MirrorSync::new(mirror, status);
    let found = plan.find(objects?);
    if found.as_deref().is_some_and(|object| plan.is_up_to_date(object)) {
        return Ok(SyncState::Synced);
    }

    let MirrorTarget { api_version, kind, .. } = MirrorTarget::of(mirror);
    let served = served_resource(discovery::require_kind(&client, api_version, kind).await?);
    let object = match found {
        Some(object) => object,
        None => match executor::execute_unconditionally(&client, &plan.create(&served)?).await {
            Ok(created) => Arc::new(created.parse::<DynamicObject>()?),
            Err(error) => return Ok(SyncState::of_error(&error)),
        },
    };
    match executor::execute_unconditionally(&client, &plan.patch(&served, &object)?).await {
        Ok(patched) => Ok(plan.after_patch(&patched.parse()?)),
        Err(error) => Ok(SyncState::of_error(&error)),
    }
}
