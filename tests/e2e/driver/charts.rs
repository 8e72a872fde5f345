//! What charts and real folders hold besides plain manifests.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    DRIVERS, condition,
    kubelet::{Conduct, Kubelet},
};

use super::{CSI_DRIVERS, DAEMON_SETS, object, workload};
use crate::fixture::{Cluster, assert_mentions, message};

const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";

fn job(name: &str, hook: &str, image: &str) -> Value {
    let mut job = object("batch/v1", "Job", name);
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": image}]});
    job["spec"] =
        json!({"ttlSecondsAfterFinished": 0, "backoffLimit": 0, "template": {"spec": pod}});
    if !hook.is_empty() {
        job["metadata"]["annotations"] = json!({"helm.sh/hook": hook});
    }
    job
}

#[tokio::test]
async fn a_rendered_chart_runs_its_hooks_once_and_may_register_itself() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("get list watch create patch delete", "jobs.batch").await?;
    let (kubelet, _host) = (Kubelet::start(&cluster), cluster.host().await?);
    kubelet.set("*", "good", Conduct::Completed);
    kubelet.set("*", "bad", Conduct::Failed);
    let chart = |[pre, setup]: [&str; 2]| {
        [
            job("post", "post-install,post-upgrade", "good"),
            job("uninstall", "pre-delete", "good"),
            job("setup", "", setup),
            workload("DaemonSet", "a"),
            job("pre", "pre-install", pre),
        ]
    };
    let created = async || {
        cluster.metric("apiserver_request_total", &[r#"resource="jobs""#, r#"code="201""#]).await
    };

    cluster.put_manifests("a", &chart(["slow", "good"])).await?;
    cluster.create_driver("a", json!({})).await?;
    let waiting = cluster.wait_for_reason(DRIVERS, "a", "RunningHook").await?;
    assert_mentions(&waiting["status"]["skipped"].to_string(), "Job uninstall");
    cluster.put_manifests("a", &chart(["bad", "good"])).await?;
    cluster.wait_for_reason(DRIVERS, "a", "HookFailed").await?;
    cluster.wait_until_gone(JOBS, "pre").await?;
    assert!(cluster.get(DAEMON_SETS, "a").await.is_err());

    cluster.put_manifests("a", &chart(["good", "bad"])).await?;
    let failed = cluster.wait_for_reason(DRIVERS, "a", "JobFailed").await?;
    assert_mentions(message(&failed), "Job kube-system/setup");
    cluster.put_manifests("a", &chart(["good", "good"])).await?;
    cluster.wait_for_reason(DRIVERS, "a", "AsExpected").await?;
    for name in ["pre", "setup", "post"] {
        cluster.wait_until_gone(JOBS, name).await?;
    }

    // Its pods register it, and it is none the worse for that after a removal or a new StorageDriver.
    let own = cluster.create(CSI_DRIVERS, &object("storage.k8s.io/v1", "CSIDriver", "a")).await?;
    let is_running = async || {
        let is_known = |it: &Value| it["status"]["selfRegistered"] == own["metadata"]["uid"];
        cluster.wait_for(DRIVERS, "a", is_known).await?;
        let driver = cluster.driver_is("a", "Running").await?;
        assert_eq!(condition(&driver, "Degraded")["status"], "False");
        anyhow::Ok(())
    };
    is_running().await?;
    assert_eq!(created().await?, 6.0, "three of pre, two of setup and one of post");
    cluster.put_manifests("a", &[workload("DaemonSet", "a")]).await?;
    cluster.edit(DRIVERS, "a", json!({"managementState": "Removed"})).await?;
    cluster.driver_is("a", "Removed").await?;
    cluster.edit(DRIVERS, "a", json!({"managementState": "Managed"})).await?;
    is_running().await?;
    cluster.delete(DRIVERS, "a").await?;
    cluster.create_driver("a", json!({})).await?;
    is_running().await?;
    assert_eq!(cluster.get(CSI_DRIVERS, "a").await?, own);
    Ok(())
}

#[tokio::test]
async fn a_diff_of_a_folder_names_each_change_and_no_secret_and_writes_nothing() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("get list watch create patch delete", "secrets configmaps").await?;
    let _host = cluster.host().await?;
    let with = |mut object: Value, field: &str, value: Value| {
        object[field] = value;
        object
    };
    let secret = |value| with(object("v1", "Secret", "key"), "stringData", json!({"key": value}));
    let settings = |value| with(object("v1", "ConfigMap", "settings"), "data", json!({"a": value}));
    let old = [
        workload("DaemonSet", "a"),
        secret("old-password"),
        settings("1"),
        object("v1", "ConfigMap", "gone"),
    ];
    cluster.put_manifests("a", &old).await?;
    let source = json!({"configMap": "a", "exclude": [{"key": "*-windows.yaml"}], "createOnly": [{"name": "settings"}]});
    cluster.create_driver("a", json!({"manifests": [source], "variables": {"TAG": "1"}})).await?;
    cluster.driver_is("a", "Running").await?;
    let config_maps = "/api/v1/namespaces/kube-system/configmaps";
    let mine = cluster.patch(config_maps, "settings", json!({"data": {"a": "mine"}})).await?;

    let mut set = workload("DaemonSet", "a");
    set["spec"]["template"]["spec"]["containers"][0]["image"] = "other:${TAG}".into();
    let files = json!({
        "node.yaml": set.to_string(),
        "node-windows.yaml": workload("DaemonSet", "windows").to_string(),
        "rest.yaml": format!("{}\n---\n{}\n---\n{}", secret("new-password"), settings("2"), object("v1", "ServiceAccount", "new")),
        "install.sh": "#!/bin/sh\nkubectl apply -f .\n",
    });
    std::fs::create_dir(cluster.path("new"))?;
    for (name, text) in files.as_object().into_iter().flatten() {
        std::fs::write(cluster.path("new").join(name), text.as_str().unwrap_or_default())?;
    }
    let before = cluster.get(DAEMON_SETS, "a").await?["spec"].take();
    assert_eq!(
        cluster.succeeds("driver diff a -f new").await?,
        "change Secret kube-system/key\n  - data.key: \"(hidden)\"\n  + data.key: \"(hidden)\"\n\
         create ServiceAccount kube-system/new\n\
         change DaemonSet kube-system/a\n  - spec.template.spec.containers[main].image: \"driver:1\"\n  \
         + spec.template.spec.containers[main].image: \"other:1\"\n\
         delete ConfigMap kube-system/gone\n"
    );
    assert_eq!(cluster.get(DAEMON_SETS, "a").await?["spec"], before);

    cluster.put_config_map("a", files).await?;
    cluster.wait_until_gone(config_maps, "gone").await?;
    let driver = cluster.wait_for(DRIVERS, "a", |it| it["status"]["skipped"].is_array()).await?;
    assert_mentions(&driver["status"]["skipped"].to_string(), "key install.sh");
    assert_eq!(cluster.succeeds("driver diff a -f new").await?, "");
    assert_eq!(cluster.get(config_maps, "settings").await?, mine);

    set["spec"]["selector"]["matchLabels"]["more"] = "x".into();
    set["spec"]["template"]["metadata"]["labels"]["more"] = "x".into();
    std::fs::write(cluster.path("new/node.yaml"), set.to_string())?;
    let typo = with(object("v1", "ConfigMap", "typo"), "date", json!({}));
    let unserved = object("policy/v1beta1", "PodSecurityPolicy", "old");
    let unencoded = with(object("v1", "Secret", "plain"), "data", json!({"key": "my-password!"}));
    std::fs::write(cluster.path("new/more.json"), format!("{typo}{unserved}{unencoded}"))?;
    let ran = cluster.trimtab(&["driver", "diff", "a", "-f", "new"]).await?;
    assert_eq!(ran.status, Some(1));
    for kind in ["DaemonSet", "ConfigMap", "PodSecurityPolicy", "Secret"] {
        assert_mentions(&ran.stdout, &format!("refused {kind} "));
    }
    assert!(!(ran.stdout + &ran.stderr).contains("password"));
    Ok(())
}
