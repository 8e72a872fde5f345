mod charts;
mod converging;
mod editing;
mod installing;
mod real_drivers;
mod removing;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{DRIVERS, test_plugin};

use crate::fixture::{Cluster, HOST_CONFIG_MAPS};

pub const CSI_DRIVERS: &str = "/apis/storage.k8s.io/v1/csidrivers";
pub const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets";
pub const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
pub const VOLUMES: &str = "/api/v1/persistentvolumes";

pub fn volume(driver: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": driver, "volumeHandle": "1"}});
    json!({"metadata": {"name": "user"}, "spec": spec})
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn workload(kind: &str, name: &str) -> Value {
    let (mut workload, labels) = (object("apps/v1", kind, name), json!({"app": name}));
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "driver:${TAG}"}]}});
    workload["spec"] = json!({"selector": {"matchLabels": labels}, "template": pod});
    workload
}

/// A DaemonSet, a CSIDriver and a shared account, in the wrong order.
pub fn small_driver(name: &str) -> Vec<Value> {
    let mut registration = object("storage.k8s.io/v1", "CSIDriver", name);
    registration["spec"] = json!({"attachRequired": false});
    vec![workload("DaemonSet", name), registration, object("v1", "ServiceAccount", "shared")]
}

impl Cluster {
    pub async fn put_config_map(&self, name: &str, data: Value) -> Result<()> {
        self.ensure_host_namespace().await?;
        let mut config_map = object("v1", "ConfigMap", name);
        config_map["data"] = data;
        self.apply(HOST_CONFIG_MAPS, "test", &config_map).await.map(drop)
    }

    pub async fn put_manifests(&self, name: &str, objects: &[Value]) -> Result<()> {
        let kinds = "daemonsets.apps deployments.apps csidrivers.storage.k8s.io serviceaccounts namespaces customresourcedefinitions.apiextensions.k8s.io";
        self.grant("get list watch create patch delete", kinds).await?;
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        self.put_config_map(name, json!({"all.yaml": documents.join("\n---\n")})).await
    }

    /// Its manifests are the ConfigMap of the same name, unless `spec` says otherwise.
    pub async fn create_driver(&self, name: &str, mut spec: Value) -> Result<()> {
        if spec["manifests"].is_null() {
            spec["manifests"] = json!([{"configMap": name}]);
        }
        self.create_ours(DRIVERS, "StorageDriver", name, spec).await
    }

    pub async fn install_small_driver(&self, name: &str, spec: Value) -> Result<Value> {
        self.put_manifests(name, &small_driver(name)).await?;
        self.create_driver(name, spec).await?;
        self.driver_is(name, "Running").await
    }

    #[track_caller]
    pub fn driver_is(&self, name: &str, phase: &str) -> impl Future<Output = Result<Value>> {
        self.wait_for(DRIVERS, name, move |driver| {
            driver["status"]["phase"] == phase
                && driver["status"]["observedGeneration"] == driver["metadata"]["generation"]
        })
    }

    async fn stubborn_policy(&self, verdict: &str) -> Result<()> {
        self.write_plugin("stubborn.wasm", test_plugin("stubborn"))?;
        self.create_policy("p", json!({"decision": "driver", "plugin": "file:stubborn.wasm", "settings": {"verdict": verdict}})).await
    }

    async fn add_node(&self, name: &str, provider_id: &str) -> Result<()> {
        self.create(
            "/api/v1/nodes",
            &json!({"metadata": {"name": name}, "spec": {"providerID": provider_id}}),
        )
        .await
        .map(drop)
    }
}
