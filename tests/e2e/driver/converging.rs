//! After any adoption, upgrade or hand edit, an object is what a fresh install would give.
//!
//! The oracle is the API server's own reply to a create of the same manifest.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{CRDS, DRIVERS, condition, until};

use super::{object, workload};
use crate::fixture::{Cluster, assert_mentions};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";
const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";

/// A Deployment with this pod spec.
fn deployment(name: &str, pod: Value) -> Value {
    let mut deployment = workload("Deployment", name);
    deployment["metadata"]["namespace"] = "kube-system".into();
    deployment["spec"]["template"]["spec"] = pod;
    deployment
}

fn containers(images: &[&str]) -> Value {
    let container = |image: &&str| json!({"name": image.split(':').next(), "image": image});
    json!({"containers": images.iter().map(container).collect::<Vec<_>>()})
}

impl Cluster {
    fn run_kubectl(&self, line: &str) -> Result<String> {
        self.kubectl(&[&["-n", "kube-system"], &*line.split(' ').collect::<Vec<_>>()].concat())
    }

    /// Waits until the Deployment has the spec and the labels of a new one, after `kept` has added to that.
    async fn converges(&self, manifest: &Value, kept: impl Fn(&mut Value)) -> Result<()> {
        let mut fresh = manifest.clone();
        fresh["metadata"]["name"] = "fresh".into();
        let mut fresh = self.create(&format!("{DEPLOYMENTS}?dryRun=All&"), &fresh).await?;
        kept(&mut fresh["spec"]);
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        until("it to equal a fresh install", async || {
            let live = self.get(DEPLOYMENTS, name).await?;
            let driver = self.get(DRIVERS, "a").await?;
            ensure!(
                live["spec"] == fresh["spec"],
                "{} is not {}; {}",
                live["spec"],
                fresh["spec"],
                condition(&driver, "Ready")
            );
            ensure!(
                live["metadata"]["labels"] == fresh["metadata"]["labels"],
                "{}",
                live["metadata"]
            );
            Ok(())
        })
        .await
    }
}

#[tokio::test]
async fn adopted_upgraded_and_edited_objects_equal_a_fresh_install() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("get list watch create patch delete", "secrets").await?;
    let _host = cluster.host().await?;
    let installers = [
        ("applied", "apply"),
        ("server-side", "apply --server-side"),
        ("in-house", "create --field-manager=our-installer"),
    ];
    let all = |pod: Value| installers.map(|(name, _)| deployment(name, pod.clone())).to_vec();
    let mut pod = containers(&["disk:latest", "resizer:1"]);
    (pod["serviceAccountName"], pod["volumes"]) = ("old".into(), json!([{"name": "v"}]));
    for (mut manifest, (_, command)) in all(pod.clone()).into_iter().zip(installers) {
        manifest["metadata"]["labels"] = json!({"managed-by": "them"});
        std::fs::write(cluster.path("old.json"), manifest.to_string())?;
        cluster.run_kubectl(&format!("{command} -f old.json"))?;
    }
    cluster.run_kubectl("create secret generic keys --from-literal=old=0 --field-manager=helm")?;
    cluster.run_kubectl(
        r#"patch secret/keys --field-manager=operator -p {"stringData":{"a":"0","z":"9"}}"#,
    )?;
    let secret = |keys: Value| {
        let mut secret = object("v1", "Secret", "keys");
        secret["stringData"] = keys;
        secret
    };
    cluster
        .put_manifests("a", &[all(pod), vec![secret(json!({"a": "1", "b": "2"}))]].concat())
        .await?;
    cluster.create_driver("a", json!({"adopt": true})).await?;
    cluster.driver_is("a", "Running").await?;

    let mut pod = containers(&["disk:2"]);
    pod["volumes"] = json!([{"name": "v", "hostPath": {"path": "/a"}}]);
    let mut upgrade = all(pod);
    for manifest in &mut upgrade {
        manifest["spec"]["strategy"] = json!({"type": "Recreate"});
        manifest["spec"]["replicas"] = 1.into();
    }
    cluster
        .put_manifests("a", &[upgrade.clone(), vec![secret(json!({"a": "1"}))]].concat())
        .await?;
    for manifest in &upgrade {
        cluster.converges(manifest, |_| {}).await?;
    }
    assert_eq!(cluster.get(SECRETS, "keys").await?["data"], json!({"a": "MQ==", "z": "OQ=="}));

    for line in [
        r#"patch deploy/applied --subresource=scale --type=merge --field-manager=kube-controller-manager -p {"spec":{"replicas":3}}"#,
        r#"patch deploy/applied --field-manager=reloader -p {"spec":{"minReadySeconds":7}}"#,
        "rollout restart deploy/applied",
        "label deploy/applied by=hand",
        "set env deploy/applied ENDPOINT=elsewhere",
        "scale deploy/in-house --replicas=0",
    ] {
        cluster.run_kubectl(line)?;
    }
    let restarted =
        cluster.get(DEPLOYMENTS, "applied").await?["spec"]["template"]["metadata"].take();
    assert_mentions(&restarted.to_string(), "restartedAt");
    let kept = |spec: &mut Value| {
        (spec["replicas"], spec["minReadySeconds"]) = (3.into(), 7.into());
        spec["template"]["metadata"] = restarted.clone();
    };
    cluster.converges(&upgrade[0], kept).await?;
    cluster.converges(&upgrade[2], |_| {}).await?;

    // The autoscaler may be gone, so another number in the manifest counts.
    upgrade[0]["spec"]["replicas"] = 2.into();
    cluster.put_manifests("a", &upgrade).await?;
    cluster.wait_for(DEPLOYMENTS, "applied", |it| it["spec"]["replicas"] == 2).await?;

    // kubectl takes a variable that is named twice, and server-side apply does not.
    let mut twice = containers(&["disk:3"]);
    twice["containers"][0]["env"] =
        json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    for pod in [twice, containers(&["disk:4"])] {
        let manifests = [deployment("in-house", pod.clone()), deployment("new", pod)];
        cluster.put_manifests("a", &manifests).await?;
        for manifest in &manifests {
            cluster.converges(manifest, |_| {}).await?;
        }
        for edit in ["set env deploy/new BY=hand", "scale deploy/new --replicas=0"] {
            cluster.run_kubectl(edit)?;
            cluster.converges(&manifests[1], |_| {}).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_value_that_a_chart_leaves_blank_is_taken_as_missing() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (widgets, _host) = (cluster.widgets(0).await?, cluster.host().await?);
    let mut widget = widgets.object("v2", 0, "");
    widget["metadata"]["namespace"] = "default".into();
    cluster.create_driver("a", json!({})).await?;
    for (colour, expected) in [
        (Value::Null, json!({})),
        (json!("red"), json!({"colour": "red"})),
        (Value::Null, json!({})),
    ] {
        widget["spec"]["colour"] = colour;
        cluster.put_manifests("a", std::slice::from_ref(&widget)).await?;
        cluster.wait_for(&widgets.collection("v2"), "w-00000", |it| it["spec"] == expected).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_injected_ca_and_a_foreign_object_s_edits_stay_and_older_edits_are_reported()
-> Result<()> {
    let cluster = Cluster::start().await?;
    let host = cluster.host().await?;
    let mut crd =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "disks.example.test");
    let client = json!({"url": "https://127.0.0.1:1/", "caBundle": "Cg=="});
    crd["spec"] = json!({
        "group": "example.test", "scope": "Cluster", "names": {"plural": "disks", "kind": "Disk"},
        "versions": [trimtab_harness::widgets::version("v1", true, &[])],
        "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
    });
    let [ours, theirs] = ["ours", "theirs"].map(|name| deployment(name, containers(&["disk:1"])));
    cluster.create(DEPLOYMENTS, &theirs).await?;
    cluster.put_manifests("a", &[crd.clone(), ours.clone(), theirs.clone()]).await?;
    cluster.create_driver("a", json!({})).await?;
    cluster.driver_is("a", "Running").await?;

    // A release left hand edits in place, and its stamps had only their first word.
    drop(host);
    let mut entries = cluster.get(DRIVERS, "a").await?["status"]["relatedObjects"].take();
    for entry in entries.as_array_mut().into_iter().flatten() {
        entry["applied"] = json!(entry["applied"].as_str().and_then(|it| it.split(' ').next()));
    }
    cluster.patch(DRIVERS, "a/status", json!({"status": {"relatedObjects": entries}})).await?;
    cluster.run_kubectl("set env deploy/ours deploy/theirs BY=hand")?;
    let ca = cluster.run_kubectl(
        "config view --raw -o jsonpath={.clusters[0].cluster.certificate-authority-data}",
    )?;
    let injected =
        json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": ca.trim()}}}}});
    cluster.run_kubectl(&format!("patch crd/disks.example.test --type=merge -p {injected}"))?;
    cluster.run_kubectl("label crd/disks.example.test trimtab.dev/migrate=auto")?;
    let edited = cluster.get(DEPLOYMENTS, "ours").await?["spec"].take();
    let _host = cluster.host().await?;
    let driver = cluster
        .wait_for(DRIVERS, "a", |it| condition(it, "HandEdited")["status"] == "True")
        .await?;
    let report = condition(&driver, "HandEdited")["message"].as_str().unwrap_or_default();
    assert!(
        report
            .ends_with(": Deployment kube-system/ours spec.template.spec.containers[disk].env[BY]"),
        "{report}"
    );
    assert_eq!(cluster.get(DEPLOYMENTS, "ours").await?["spec"], edited);

    crd["spec"]["names"]["shortNames"] = json!(["dk"]);
    cluster.put_manifests("a", &[crd.clone(), ours.clone(), theirs.clone()]).await?;
    cluster.converges(&ours, |_| {}).await?;
    cluster.wait_for(DRIVERS, "a", |it| condition(it, "HandEdited").is_null()).await?;
    let live = cluster.get(CRDS, "disks.example.test").await?;
    assert_eq!(live["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"], ca.trim());
    assert_eq!(live["metadata"]["labels"]["trimtab.dev/migrate"], "auto");
    assert_mentions(&cluster.get(DEPLOYMENTS, "theirs").await?["spec"].to_string(), "hand");

    crd["spec"]["conversion"] = json!({"strategy": "None"});
    cluster.put_manifests("a", &[crd, ours, theirs]).await?;
    let is_plain = |it: &Value| it["spec"]["conversion"] == json!({"strategy": "None"});
    cluster.wait_for(CRDS, "disks.example.test", is_plain).await.map(drop)
}
