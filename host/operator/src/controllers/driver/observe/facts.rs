//! Watches the objects that tell what kind of cluster this is.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt, api::DynamicObject, runtime::watcher};
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_plan::{
    Cause,
    driver::facts::{self, ClusterFacts, OpenShiftStatuses},
    fingerprint,
};
use trimtab_runtime::watch::Watch;

/// What one watch has, or why it cannot tell.
type Snapshot = Result<Vec<Arc<DynamicObject>>, Cause>;

/// The nodes, and three of OpenShift's kinds, which other clusters do not serve.
pub struct FactWatches {
    nodes: Watch<DynamicObject>,
    infrastructures: Watch<DynamicObject>,
    feature_gates: Watch<DynamicObject>,
    cluster_versions: Watch<DynamicObject>,
}

impl FactWatches {
    pub fn start(client: &Client) -> Self {
        const OPENSHIFT: &str = "config.openshift.io/v1";
        let all = watcher::Config::default;
        let watch = |api_version, kind| {
            Watch::of_kind(client, api_version, kind, None, all(), |it| Some(fingerprint::trim(it)))
        };
        Self {
            nodes: Watch::of_kind(client, "v1", "Node", None, all(), |it| {
                Some(facts::trim_node(it))
            }),
            infrastructures: watch(OPENSHIFT, "Infrastructure"),
            feature_gates: watch(OPENSHIFT, "FeatureGate"),
            cluster_versions: watch(OPENSHIFT, "ClusterVersion"),
        }
    }

    /// Calls `changed` for ever, with the kind of each object that changes.
    pub async fn on_changes(&self, changed: &impl Fn(&str)) {
        // A node's fingerprint leaves out its status, which changes with every heartbeat.
        let fingerprint =
            |node: &DynamicObject| fingerprint::kept_fingerprint(node).map(str::to_owned);
        let version = |object: &DynamicObject| object.resource_version();
        tokio::join!(
            self.nodes.on_changes_of(fingerprint, || changed("Node")),
            self.infrastructures.on_changes_of(version, || changed("Infrastructure")),
            self.feature_gates.on_changes_of(version, || changed("FeatureGate")),
            self.cluster_versions.on_changes_of(version, || changed("ClusterVersion")),
        );
    }

    /// None until every watch has answered. A 403 is an error, and does not mean "not OpenShift".
    pub fn read(&self, overrides: Option<&ConfigMap>) -> Option<Result<ClusterFacts, Cause>> {
        let nodes = self.nodes.store().snapshot_if_served()?;
        let infrastructures = self.infrastructures.store().snapshot_if_served()?;
        let feature_gates = self.feature_gates.store().snapshot_if_served()?;
        let cluster_versions = self.cluster_versions.store().snapshot_if_served()?;
        let gather = || {
            let openshift = OpenShiftStatuses {
                infrastructure: status_of(infrastructures, "cluster")?,
                feature_gate: status_of(feature_gates, "cluster")?,
                cluster_version: status_of(cluster_versions, "version")?,
            };
            facts::gather(overrides.and_then(|found| found.data.as_ref()), &openshift, &nodes?)
        };
        Some(gather().map_err(|cause| Cause::new(Reason::FactsUnreadable, cause.message)))
    }
}

/// It is null if there is no object of that name.
fn status_of(objects: Snapshot, name: &str) -> Result<Value, Cause> {
    let found = objects?.into_iter().find(|object| object.name_any() == name);
    Ok(found.map(|object| object.data["status"].clone()).unwrap_or_default())
}
