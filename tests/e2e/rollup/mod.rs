mod cost;
mod kinds;
mod merging;
mod mirrors;
mod pruning;
mod workloads;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{ROLLUPS, condition};

use crate::fixture::Cluster;

const GATEWAYS: &str = "/apis/example.test/v1/namespaces/default/gateways";

fn gateway_source(name: &str) -> Value {
    json!({"name": name, "apiVersion": "example.test/v1", "kind": "Gateway", "namespace": "default", "objectName": name})
}

/// Such as `Available=True Degraded=False`, for the types given.
fn states(object: &Value, types: &[&str]) -> String {
    let state = |type_: &&str| {
        format!("{type_}={}", condition(object, type_)["status"].as_str().unwrap_or("absent"))
    };
    types.iter().map(state).collect::<Vec<_>>().join(" ")
}

impl Cluster {
    async fn create_rollup(&self, name: &str, spec: Value) -> Result<()> {
        self.create_ours(ROLLUPS, "StatusRollup", name, spec).await
    }

    /// Creates or updates a Gateway with one condition. The kind has no status subresource.
    async fn gateway(&self, name: &str, [type_, status, reason, message]: [&str; 4]) -> Result<()> {
        let conditions =
            [json!({"type": type_, "status": status, "reason": reason, "message": message})];
        let metadata = json!({"name": name, "labels": {"kind": "gateway"}});
        let object = json!({"apiVersion": "example.test/v1", "kind": "Gateway", "metadata": metadata, "status": {"conditions": conditions}});
        self.apply(GATEWAYS, "test", &object).await.map(drop)
    }

    /// The rollup, once its conditions are as in `Available=True Degraded=False`.
    #[track_caller]
    fn rollup_says(&self, name: &str, wanted: &str) -> impl Future<Output = Result<Value>> {
        let types: Vec<_> = wanted.split(' ').filter_map(|pair| pair.split('=').next()).collect();
        self.wait_for(ROLLUPS, name, move |rollup| {
            states(rollup, &types) == wanted
                && rollup["status"]["observedGeneration"] == rollup["metadata"]["generation"]
        })
    }
}

const UP: [&str; 4] = ["Ready", "True", "Up", ""];
const DOWN: [&str; 4] = ["Ready", "False", "Down", "no route"];
