//! What the first release stored carries on under this build, whichever of the CRDs, the roles and the
//! host is upgraded first.
//!
//! `tests/frozen/clusters` has what etcd held, in both clusters, when that release's host was killed.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    ControlPlane, DRIVERS, MIGRATIONS, POLICIES, ROLLUPS, STANDBYS, Setup,
    history::History,
    kubelet::Kubelet,
    stateful_set::{PODS, ROLLOUTS, Set},
    until,
    widgets::Widgets,
};

use crate::{
    fixture::{in_repository, trimtab},
    rollout::releases,
};

const SHOP_PODS: &str = "/api/v1/namespaces/shop/pods";
const SHOP_DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";
const DRIVER: &str = "scratch.example.test";

fn frozen(name: &str) -> PathBuf {
    in_repository("tests/frozen/clusters").join(name)
}

async fn restore(name: &str) -> Result<ControlPlane> {
    let lines = fs::read_to_string(frozen(name))?;
    let stored = lines.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?;
    // So that a watch's history outlasts a change of the CRDs.
    ControlPlane::start(Setup {
        api_server: &["--watch-cache=false"],
        stored: &stored,
        ..Setup::default()
    })
    .await
}

fn run(plane: &ControlPlane, line: &str) -> Result<String> {
    plane.run(trimtab(), &line.split(' ').collect::<Vec<_>>())
}

#[derive(PartialEq)]
enum Crds {
    BeforeTheHost,
    AfterTheHost,
}

#[derive(PartialEq)]
enum Roles {
    Released,
    New,
}

async fn carries_on(crds: Crds, roles: Roles) -> Result<()> {
    let (plane, standby) = tokio::try_join!(restore("source.jsonl"), restore("standby.jsonl"))?;
    plane.link_to(&standby, "dr-site", |_| {}).await?;
    plane.write_host_kubeconfig()?;
    if crds == Crds::BeforeTheHost {
        plane.install_crds(trimtab()).await?;
    }
    if roles == Roles::New {
        plane.install_roles()?;
    }
    let history = History::start(&plane, &[PODS, ROLLOUTS]).await?;
    let dormant = standby.get(SHOP_DEPLOYMENTS, "web").await?;
    let driver_uid =
        plane.get("/apis/storage.k8s.io/v1/csidrivers", DRIVER).await?["metadata"]["uid"].take();
    let _kubelet = Kubelet::start(&plane);
    let host = plane.start_host(trimtab(), &["--kubeconfig=host", "--migration-settle=1s"]).await?;

    // An edit of each spec shows that it is this host which reports on it.
    let db = Set { plane: &plane, name: "db" };
    db.edit_plan(json!({"progressDeadlineSeconds": 601})).await?;
    assert_eq!(db.reaches("AwaitingApproval").await?["status"]["decidedBy"]["policy"], "canary");
    assert_eq!((db.images().await?, db.partition().await?), ("v1 v1 v1 v2".into(), json!(3)));
    for (collection, name, spec, reason) in [
        (POLICIES, "canary", json!({"priority": 1}), "Active"),
        (DRIVERS, DRIVER, json!({"whenDeleted": "Retain"}), "AsExpected"),
        (MIGRATIONS, "m", json!({"paused": false}), "Migrated"),
        (STANDBYS, "shop", json!({"intervalSeconds": 2}), "Synced"),
    ] {
        plane.patch(collection, name, json!({"spec": spec})).await?;
        plane.wait_for_reason(collection, name, reason).await?;
    }
    assert_eq!(Widgets { plane: &plane, plural: "widgets" }.in_etcd()?, "v2: 3");

    run(&plane, "rollout approve db")?;
    db.reaches("RolledOut").await?;
    assert_eq!(db.images().await?, "v2 v2 v2 v2");
    if crds == Crds::AfterTheHost {
        plane.install_crds(trimtab()).await?;
    }
    db.set_image("v3").await?;
    db.reaches("AwaitingApproval").await?;
    assert_eq!(releases(&history, "db", "v3").await?, [1]);
    plane.kubectl_line("delete statefulset db --cascade=orphan")?;
    plane.wait_for_reason(ROLLUPS, "shop", "NotFound").await?;

    // The standby takes a change and prunes by the release's inventory, and still runs nothing.
    plane.kubectl_line("-n shop delete configmap passing")?;
    plane.kubectl_line("-n shop set image deployment/web web=web:2")?;
    standby.wait_until_gone("/api/v1/namespaces/shop/configmaps", "passing").await?;
    let is_updated =
        |web: &Value| web["spec"]["template"]["spec"]["containers"][0]["image"] == "web:2";
    let web = standby.wait_for(SHOP_DEPLOYMENTS, "web", is_updated).await?;
    assert_eq!(
        (&web["metadata"]["uid"], &web["spec"]["replicas"]),
        (&dormant["metadata"]["uid"], &json!(0))
    );
    assert!(standby.list(SHOP_PODS).await?.is_empty());
    assert_eq!(
        plane.get("/apis/storage.k8s.io/v1/csidrivers", DRIVER).await?["metadata"]["uid"],
        driver_uid
    );
    plane.wait_for_reason(STANDBYS, "shop", "Synced").await?;
    host.ensure_running()?;

    drop(host);
    run(&standby, "standby activate shop")?;
    until("two pods of the Deployment, and the Job's", async || {
        let pods = standby.list(SHOP_PODS).await?.len();
        ensure!(pods == 3, "there are {pods}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn with_the_crds_first_and_the_new_roles() -> Result<()> {
    carries_on(Crds::BeforeTheHost, Roles::New).await
}

#[tokio::test]
async fn with_the_crds_first_and_the_released_roles() -> Result<()> {
    carries_on(Crds::BeforeTheHost, Roles::Released).await
}

#[tokio::test]
async fn with_the_host_first_and_the_new_roles() -> Result<()> {
    carries_on(Crds::AfterTheHost, Roles::New).await
}

#[tokio::test]
async fn with_the_host_first_and_the_released_roles() -> Result<()> {
    carries_on(Crds::AfterTheHost, Roles::Released).await
}

/// Writes what `plane` has gained since it had `before`, and its namespaces, whose UIDs a standby records.
fn freeze(plane: &ControlPlane, before: &BTreeSet<String>, name: &str) -> Result<()> {
    let mut lines = String::new();
    for (key, value) in plane.stored("")? {
        let is_passing =
            ["/events/", "/leases/", "/dr-site", "/kube-root-ca.crt", "/apiregistration"]
                .iter()
                .any(|part| key.contains(part));
        if key.starts_with("/registry/namespaces/") || !(before.contains(&key) || is_passing) {
            lines += &format!("{}\n", json!([key, serde_json::from_slice::<Value>(&value)?]));
        }
    }
    Ok(fs::write(frozen(name), lines)?)
}

#[tokio::test]
#[ignore = "writes the frozen clusters, from the built checkout of a release in TRIMTAB_RELEASE"]
async fn record_a_release() -> Result<()> {
    let checkout = PathBuf::from(env::var_os("TRIMTAB_RELEASE").context("set TRIMTAB_RELEASE")?);
    let released = checkout.join("target/debug/trimtab");
    let setup =
        Setup { api_server: &["--storage-media-type=application/json"], ..Setup::default() };
    let (plane, standby) =
        tokio::try_join!(ControlPlane::start(setup), ControlPlane::start(setup))?;
    plane.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;
    let mut before: BTreeSet<_> = plane.stored("")?.into_keys().collect();
    before.remove("/registry/serviceaccounts/default/default");

    plane.install_crds(&released).await?;
    plane.install_roles_of(&fs::read_to_string(checkout.join("deploy/trimtab.yaml"))?)?;
    plane.grant("get list patch", "widgets.example.test").await?;
    plane
        .grant("get list watch create patch delete", "daemonsets.apps csidrivers.storage.k8s.io")
        .await?;
    plane.kubectl_line("create namespace shop")?;
    plane.kubectl_line("-n shop create role standby --verb=list --resource=*.*")?;
    plane.kubectl_line(
        "-n shop create rolebinding standby --role=standby --serviceaccount=trimtab-system:trimtab",
    )?;
    let _kubelet = Kubelet::start(&plane);
    let host = plane.start_host(&released, &["--kubeconfig=host"]).await?;

    let policy = json!({"decision": "batch", "plugin": "builtin:fixed-steps"});
    plane.create_ours(POLICIES, "DecisionPolicy", "canary", policy).await?;
    plane.wait_for_reason(POLICIES, "canary", "Active").await?;
    let plan = json!({"batches": [{"replicas": 1}, {}], "batchPartition": 0});
    let db = Set { plane: &plane, name: "db" }.govern(4, json!({}), plan).await?;
    db.set_image("v2").await?;
    db.reaches("AwaitingApproval").await?;
    Widgets::outdated(&plane, "widgets", 3).await?.migrate("m", json!({"paused": true})).await?;

    plane.kubectl_line("-n shop create deployment web --image=web --replicas=2")?;
    plane.kubectl_line("-n shop create job import --image=import")?;
    plane.kubectl_line("-n shop create configmap passing")?;
    plane.link_to(&standby, "dr-site", |_| {}).await?;
    let spec = json!({"namespaces": ["shop"], "destination": {"kubeconfigSecret": "dr-site"}, "prune": true});
    plane.create_ours(STANDBYS, "Standby", "shop", spec).await?;
    for file in ["shop-rollup.yaml", "fleet/scratch-driver.yaml"] {
        plane.apply_yaml(&fs::read_to_string(checkout.join("examples").join(file))?)?;
    }
    let spec = json!({"manifests": [{"configMap": "scratch-driver"}], "variables": {"TAG": "1"}, "whenDeleted": "Remove"});
    plane.create_ours(DRIVERS, "StorageDriver", DRIVER, spec).await?;
    for (collection, name, reason) in [
        (MIGRATIONS, "m", "Paused"),
        (STANDBYS, "shop", "Synced"),
        (ROLLUPS, "shop", "AsExpected"),
        (DRIVERS, DRIVER, "AsExpected"),
    ] {
        plane.wait_for_reason(collection, name, reason).await?;
    }

    drop(host);
    fs::create_dir_all(frozen(""))?;
    freeze(&plane, &before, "source.jsonl")?;
    freeze(&standby, &before, "standby.jsonl")
}
