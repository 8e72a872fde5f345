//! The host as pods, on a real kubelet.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_engine::{Digest, Engine, builtin};
use trimtab_harness::{
    ControlPlane, POLICIES, Setup, condition, costly,
    history::History,
    node::{self, Node},
    stateful_set::{PODS, ROLLOUTS, Set},
    until,
};

use super::{LEASES, install_chart, uninstall_chart};
use crate::{
    fixture::{assert_mentions, message, trimtab},
    rollout::{
        hooks::{JOBS, create_hook, hooks_run},
        releases,
    },
};

const HOST_PODS: &str = "/api/v1/namespaces/trimtab-system/pods";

/// The UIDs of two ready pods, none of whose containers has restarted.
async fn hosts(plane: &ControlPlane) -> Result<Vec<Value>> {
    until("two ready hosts", async || {
        let pods = plane.list(HOST_PODS).await?;
        let is_ready = |pod: &Value| {
            condition(pod, "Ready")["status"] == "True"
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        ensure!(
            pods.len() == 2 && pods.iter().all(is_ready),
            "{}",
            plane.kubectl(&["-n", "trimtab-system", "get", "pods,events"])?
        );
        assert!(pods.iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0));
        Ok(pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
    })
    .await
}

#[tokio::test]
#[ignore = "needs root; `make test-cluster` runs it"]
async fn the_chart_s_pods_roll_real_pods_swap_plugins_and_fail_over() -> Result<()> {
    if node::ran_isolated(&["helm"])? {
        return Ok(());
    }
    let node = Node::start(Setup::MUTATING_POLICIES).await?;
    let plane = &node.plane;
    let run = |line: &str| plane.run(trimtab(), &line.split(' ').collect::<Vec<_>>());
    node.import(&super::dist::folder()?.join(trimtab_packaging::image::file_name()))?;
    plane.create("/api/v1/namespaces", &json!({"metadata": {"name": "trimtab-system", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})).await?;
    install_chart(plane, "--set rbac.hooks=true")?;
    let first_hosts = hosts(plane).await?;
    plane.kubectl(&["get", "mutatingadmissionpolicy", "trimtab-hold"])?;

    let db = Set { plane, name: "db" };
    db.create(
        4,
        "localhost/sleep:1",
        json!({"template": {"spec": {"terminationGracePeriodSeconds": 1}}}),
    )
    .await?;
    // The hook fails unless the kubelet has put its batch into the command.
    let command = ["/bin/sleep", "2.$(TRIMTAB_BATCH)"];
    let container = json!({"name": "main", "image": "localhost/sleep:1", "command": command});
    let hooks = create_hook(plane, "db", container).await?;
    db.create_rollout(json!({"batches": [{"replicas": 1}, {}], "hooks": hooks})).await?;
    db.reaches("Holding").await?;
    let history = History::start(plane, &[PODS, ROLLOUTS, JOBS]).await?;
    db.set_image("localhost/sleep:2").await?;
    db.reaches("RolledOut").await?;
    assert_eq!(releases(&history, "db", "localhost/sleep:2").await?, [1, 4]);
    let runs = [
        "beforeBatch 0 db-3",
        "afterBatch 0 db-3",
        "beforeBatch 1 db-2 db-1 db-0",
        "afterBatch 1 db-2 db-1 db-0",
    ];
    assert_eq!(hooks_run(&history, "db").await?, runs);
    db.edit_plan(json!({"hooks": null})).await?;

    let canary = builtin::bytes("cautious-canary")?;
    std::fs::write(plane.path("canary.wasm"), canary)?;
    run(r#"policy apply p --plugin canary.wasm --settings {"soakSeconds":3}"#)?;
    let history = History::start(plane, &[PODS, ROLLOUTS]).await?;
    db.set_image("localhost/sleep:3").await?;
    db.reaches("Soaking").await?;
    assert_eq!(hosts(plane).await?, first_hosts, "the swap restarted something");

    let lease = plane.get(LEASES, "trimtab").await?;
    let leader = lease["spec"]["holderIdentity"]
        .as_str()
        .and_then(|identity| identity.split_once('_'))
        .context("no leader")?
        .0;
    plane.delete(HOST_PODS, leader).await?;
    db.reaches("RolledOut").await?;
    assert_eq!(releases(&history, "db", "localhost/sleep:3").await?, [1, 2, 4]);
    assert_ne!(
        plane.get(LEASES, "trimtab").await?["spec"]["holderIdentity"],
        lease["spec"]["holderIdentity"]
    );
    hosts(plane).await?;
    let digest = Digest::of(canary).to_string();
    assert_mentions(&run("explain batchrollout/db")?, &digest);
    std::fs::write(plane.path("journal.jsonl"), run("journal")?)?;
    assert_mentions(&run("replay journal.jsonl --plugin canary.wasm")?, "0 of ");

    // The pod's own limit bounds this compile, and no container is killed for its memory.
    let before = hosts(plane).await?;
    let greedy = costly::greedy_to_compile(&Engine::new()?.as_component(canary)?);
    std::fs::write(plane.path("plugin.wasm"), greedy)?;
    plane.kubectl(&[
        "create",
        "cm",
        "greedy",
        "-n",
        "trimtab-system",
        "--from-file=plugin.wasm",
    ])?;
    plane.patch(POLICIES, "p", json!({"spec": {"plugin": "configmap:greedy/plugin.wasm"}})).await?;
    let refused = plane.wait_for_reason(POLICIES, "p", "CompileOutOfMemory").await?;
    // A pod of the first release had 1Gi for the host and the compile together.
    let spare = message(&refused).split_once("more than the ").context("it names no amount")?.1;
    assert!(spare.split(' ').next().context("no number")?.parse::<u32>()? > 1000, "{spare}");
    assert_eq!(hosts(plane).await?, before);

    // The good bytes are gone from everywhere but the host's own copy.
    plane.kubectl(&[
        "-n",
        "trimtab-system",
        "delete",
        "configmap",
        "--selector=trimtab.dev/applied",
    ])?;
    plane.kubectl(&[
        "-n",
        "trimtab-system",
        "create",
        "configmap",
        "bad",
        "--from-literal=plugin.wasm=not Wasm",
    ])?;
    plane.patch(POLICIES, "p", json!({"spec": {"plugin": "configmap:bad/plugin.wasm"}})).await?;
    plane.wait_for_reason(POLICIES, "p", "InvalidPlugin").await?;
    let lost = hosts(plane).await?;
    plane.kubectl(&["-n", "trimtab-system", "delete", "pods", "--all"])?;
    assert!(hosts(plane).await?.iter().all(|uid| !lost.contains(uid)));
    db.set_image("localhost/sleep:1").await?;
    let status = db.reaches("RolledOut").await?["status"].take();
    assert_eq!(
        (&status["targets"], &status["decidedBy"]["digest"]),
        (&json!([1, 2, 4]), &json!(digest))
    );

    the_journal_outlasts_its_pod(plane).await?;

    uninstall_chart(plane)?;
    run("uninstall")?;
    assert_eq!(db.partition().await?, 0);
    Ok(())
}

async fn the_journal_outlasts_its_pod(plane: &ControlPlane) -> Result<()> {
    for name in ["a", "b"] {
        // As a new disk is, it is root's until the kubelet gives it to the pod's group.
        std::fs::create_dir(plane.path(name))?;
        let anywhere =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]});
        let spec = json!({
            "capacity": {"storage": "2Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": plane.path(name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
        });
        plane
            .create("/api/v1/persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec}))
            .await?;
    }
    install_chart(plane, "--set journal.persistence.enabled=true")?;
    plane.kubectl(&[
        "-n",
        "trimtab-system",
        "rollout",
        "status",
        "statefulset/trimtab",
        "--timeout=2m",
    ])?;
    let first = hosts(plane).await?;
    let db = Set { plane, name: "db" };
    db.set_image("localhost/sleep:2").await?;
    db.reaches("RolledOut").await?;
    let before = plane.run(trimtab(), &["journal"])?;
    assert_mentions(&before, r#""decision":"batch""#);

    // kubectl can wait for ever for a pod whose successor has the same name.
    plane.kubectl(&["-n", "trimtab-system", "delete", "pods", "--all", "--wait=false"])?;
    assert!(hosts(plane).await?.iter().all(|uid| !first.contains(uid)));
    assert!(plane.run(trimtab(), &["journal"])?.starts_with(&before));
    Ok(())
}
