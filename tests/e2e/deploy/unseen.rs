//! A resource that no host has seen is not ready, for Helm or for trimtab itself.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{ROLLUPS, binaries, condition};

use crate::fixture::{Cluster, assert_mentions};

/// Installs a chart of one resource with real `helm`, and waits for it.
fn install_and_wait(cluster: &Cluster, kind: &str, spec: &Value, timeout: &str) -> Result<String> {
    let name = kind.to_lowercase();
    let chart = cluster.path(&name);
    fs::create_dir_all(chart.join("templates"))?;
    let about = json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
    fs::write(chart.join("Chart.yaml"), about.to_string())?;
    let object = json!({"apiVersion": "trimtab.dev/v1alpha1", "kind": kind, "metadata": {"name": "unseen"}, "spec": spec});
    fs::write(chart.join("templates/object.yaml"), serde_json::to_string_pretty(&object)?)?;
    let folder = format!("./{name}");
    let words = ["upgrade", "--install", &name, &folder, "--wait", "--timeout", timeout];
    cluster.run(&binaries::tool("helm")?, &words)
}

#[tokio::test]
async fn helm_waits_until_a_host_has_seen_each_kind() -> Result<()> {
    let cluster = Cluster::start().await?;
    let source = json!({"name": "A", "apiVersion": "trimtab.dev/v1alpha1", "kind": "Standby", "objectName": "unseen"});
    let kinds = [
        ("DecisionPolicy", json!({"decision": "batch", "plugin": "builtin:fixed-steps"})),
        ("StorageMigration", json!({"resource": {"resource": "namespaces"}})),
        ("BatchRollout", json!({"statefulSet": "db"})),
        ("StatusRollup", json!({"sources": [source]})),
        ("StorageDriver", json!({"manifests": [{"configMap": "driver"}]})),
        ("Standby", json!({"namespaces": ["default"], "destination": {"kubeconfigSecret": "dr"}})),
    ];
    for (kind, spec) in &kinds {
        let waited = install_and_wait(&cluster, kind, spec, "3s");
        assert_mentions(&format!("{waited:?}"), "deadline exceeded");
        let object = cluster.kubectl(&["get", kind, "unseen", "--output=json"])?;
        assert_eq!(
            serde_json::from_str::<Value>(&object)?["status"],
            json!({"observedGeneration": -1})
        );
    }
    let table = cluster.trimtab(&["status"]).await?.stdout;
    assert_eq!(table.matches("NotObserved").count(), kinds.len(), "{table}");
    let migrate = cluster.trimtab(&["migrate", "namespaces", "--timeout", "8s"]).await?;
    assert_mentions(&migrate.stderr, "no host has taken it up");

    cluster.grant("list patch", "namespaces").await?;
    cluster.grant("list watch", "standbys.trimtab.dev").await?;
    let _host = cluster.host_with(&["--controllers", "migration,rollup"]).await?;
    for (kind, spec) in &kinds[..2] {
        install_and_wait(&cluster, kind, spec, "100s")?;
    }
    // The rollup's source is the Standby, which this host does not serve.
    let rollup = cluster
        .wait_for(ROLLUPS, "unseen", |rollup| condition(rollup, "Progressing")["status"] == "True")
        .await?;
    assert_eq!(condition(&rollup, "Ready")["status"], "False");
    Ok(())
}
