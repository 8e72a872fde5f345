//! Connects to the cluster of each of a rollup's mirrors, and watches the mirror there.

use std::sync::Arc;

use kube::{Client, api::DynamicObject};
use trimtab_api::{StatusRollup, rollup::Mirror};
use trimtab_plan::{
    Cause,
    rollup::mirror::{self, MirrorTarget},
};
use trimtab_runtime::watch::{Watch, set::WatchSet};

/// One mirror's cluster, with a watch of its kind and namespace there.
pub struct WatchedMirror {
    pub client: Client,
    pub objects: Arc<Watch<DynamicObject>>,
}

/// Each mirror in the spec's order, or why it is not to be written.
pub async fn mirrors(
    watches: &mut WatchSet,
    all_rollups: &Watch<StatusRollup>,
    rollup: &StatusRollup,
) -> Vec<Result<WatchedMirror, Cause>> {
    let mut watched = Vec::new();
    for mirror in &rollup.spec.mirrors {
        watched.push(watch(watches, all_rollups, rollup, mirror).await);
    }
    watches.drop_unused();
    watched
}

async fn watch(
    watches: &mut WatchSet,
    all_rollups: &Watch<StatusRollup>,
    rollup: &StatusRollup,
    mirror: &Mirror,
) -> Result<WatchedMirror, Cause> {
    // A rollup that cannot be parsed keeps its mirrors too.
    mirror::check_not_taken(rollup, mirror, all_rollups.store().with_remains().map(Arc::as_ref))?;
    let connection = watches.connect(mirror.kubeconfig_secret.as_deref()).await?;
    let MirrorTarget { api_version, kind, .. } = MirrorTarget::of(mirror);
    let objects = watches.watch(&connection, api_version, kind, mirror.namespace.as_deref());
    Ok(WatchedMirror { client: connection.cluster.client, objects })
}
