//! A host with one settled subject of each kind: what it holds, and what it writes.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    ControlPlane, DRIVERS, POLICIES, ROLLUPS, STANDBYS, Setup, faulty_link::FaultyLink,
    stateful_set::Set, widgets::Widgets,
};

use crate::{Target, all_ready, cluster, host, migration, realistic, report};

/// How long the host is observed: longer than a Standby's default interval, and than a watch lasts.
const WINDOW: Duration = Duration::from_secs(90);

pub async fn measure() -> Result<()> {
    let ((plane, standby), link) = (
        tokio::try_join!(cluster(realistic::FEW_CONTROLLERS), cluster(Setup::default()))?,
        FaultyLink::default(),
    );
    link_both(&link, &plane, &standby).await?;
    let host = host(&plane, &["--kubeconfig", "counted"]).await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let empty = host.mebibytes("VmRSS")?;

    plane
        .create_ours(
            POLICIES,
            "DecisionPolicy",
            "p",
            json!({"decision": "batch", "plugin": "builtin:fixed-steps"}),
        )
        .await?;
    let widgets = Widgets::outdated(&plane, "widgets", 10).await?;
    Widgets::outdated(&standby, "widgets", 0).await?;
    migration::by_trimtab(widgets).await?;
    // Its pods name these two, and a Standby is not Ready without them.
    plane.kubectl(&["create", "configmap", "shop"])?;
    plane.kubectl(&["create", "secret", "generic", "db", "--from-literal=password=unused"])?;
    let db = Set { plane: &plane, name: "db" };
    let _kubelet = realistic::kubelet(db, realistic::Duties::StartAndStop);
    realistic::create_set(db, 3).await?;
    db.create_rollout(json!({})).await?;
    db.reaches("Holding").await?;
    realistic::set_image(db, "v2").await?;
    db.reaches("RolledOut").await?;
    let source = json!({"name": "Db", "apiVersion": "apps/v1", "kind": "StatefulSet", "namespace": "default", "objectName": "db"});
    plane.create_ours(ROLLUPS, "StatusRollup", "it", json!({"sources": [source]})).await?;
    create_driver(&plane).await?;
    create_standby(&plane).await?;
    for collection in [ROLLUPS, DRIVERS, STANDBYS] {
        all_ready(&plane, collection).await?;
    }
    tokio::time::sleep(Duration::from_secs(2)).await;

    link.arm(None);
    tokio::time::sleep(WINDOW).await;
    let writes: Vec<_> = link.writes().into_iter().map(|(write, _)| write).collect();
    report(
        "memory when idle, with a subject of each kind",
        format!("{empty:.0} MiB with none"),
        host.mebibytes("VmRSS")?,
        " MiB",
        Target::AtMost(40.0),
    );
    report(
        "writes in 90 quiet seconds, besides the Lease",
        writes.join(", "),
        writes.len() as f64,
        "",
        Target::AtMost(0.0),
    );
    Ok(())
}

/// Writes the kubeconfig `counted` and the Secret `dr-site`, which both go by way of `link`.
pub async fn link_both(
    link: &FaultyLink,
    plane: &ControlPlane,
    standby: &ControlPlane,
) -> Result<()> {
    let (here, there) = (link.lead_to(plane).await?, link.lead_to(standby).await?);
    plane.write_kubeconfig("counted", |config| {
        config["clusters"][0]["cluster"]["server"] = here.into()
    })?;
    plane
        .link_to(standby, "dr-site", |config| {
            config["clusters"][0]["cluster"]["server"] = there.into()
        })
        .await
}

pub async fn create_driver(plane: &ControlPlane) -> Result<()> {
    let manifest = "--from-literal=all.yaml={apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: it}}";
    plane.kubectl(&["-n", "trimtab-system", "create", "configmap", "driver", manifest])?;
    let spec = json!({"manifests": [{"configMap": "driver"}]});
    plane.create_ours(DRIVERS, "StorageDriver", "it", spec).await
}

pub async fn create_standby(plane: &ControlPlane) -> Result<()> {
    let spec = json!({"namespaces": ["default"], "destination": {"kubeconfigSecret": "dr-site"}});
    plane.create_ours(STANDBYS, "Standby", "it", spec).await
}
