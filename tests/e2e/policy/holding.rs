//! When no plugin can be trusted to answer, subjects hold; the default never steps in.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    CRDS, ControlPlane, MIGRATIONS, POLICIES, Setup, condition, until, widgets::Widgets,
};

use crate::fixture::{Cluster, assert_mentions, message, trimtab};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn freeze_reference() -> Value {
    json!({"references": {"freeze": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "freeze"}}})
}

#[tokio::test]
async fn a_required_or_never_loaded_policy_holds_and_priority_picks_the_winner() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let _host = cluster.host_with(&["--require-policy", "promotion,batch"]).await?;
    cluster
        .create_policy("unrelated", json!({"decision": "batch", "plugin": "builtin:fixed-steps"}))
        .await?;
    widgets.migrate("m", json!({})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "PolicyRequired").await?;

    cluster
        .create_policy("broken", json!({"decision": "promotion", "plugin": "file:missing.wasm"}))
        .await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "m", "PolicyNotLoaded").await?),
        "missing.wasm",
    );
    cluster
        .create_policy("good", json!({"decision": "promotion", "plugin": "builtin:oldest-first"}))
        .await?;
    cluster.wait_for_reason(POLICIES, "good", "Active").await?;
    widgets.migrate("later", json!({})).await?;
    cluster.wait_for_reason(MIGRATIONS, "later", "PolicyNotLoaded").await?;

    cluster.edit(POLICIES, "good", json!({"priority": 1})).await?;
    assert_eq!(cluster.ended("m", "Succeeded").await?["status"]["decidedBy"]["policy"], "good");
    Ok(())
}

#[tokio::test]
async fn references_are_watched_and_only_a_sure_404_is_absence() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("list watch", "configmaps").await?;
    let widgets = cluster.widgets(1).await?;
    let _host = cluster.host().await?;
    let says =
        async |words: &str| cluster.wait_for(MIGRATIONS, "m", |m| message(m).contains(words)).await;
    cluster.unruly_policy("echo", freeze_reference()).await?;
    widgets.migrate("m", json!({})).await?;
    says("[]").await?;

    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hidden"});
    cluster.create(CONFIG_MAPS, &json!({"metadata": {"name": "freeze", "annotations": annotations}, "data": {"until": "friday"}})).await?;
    let seen = says("friday").await?;
    assert_mentions(message(&seen), r#""kind":"ConfigMap""#);
    assert!(!message(&seen).contains("hidden") && !message(&seen).contains("managedFields"));
    cluster.delete(CONFIG_MAPS, "freeze").await?;
    says("[]").await?;

    let gadget = json!({"apiVersion": "example.test/v1", "kind": "Gadget", "namespace": "default", "name": "w-00000"});
    cluster.edit(POLICIES, "unruly", json!({"references": {"freeze": gadget}})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "m", "ReferenceUnreadable").await?),
        "Gadget",
    );
    cluster.wait_for_reason(POLICIES, "unruly", "ReferenceUnreadable").await?;
    let gadgets = Widgets::outdated(&cluster, "gadgets", 1).await?;
    says("red").await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;
    cluster.delete(CRDS, &gadgets.crd_name()).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "ReferenceUnreadable").await.map(drop)
}

#[tokio::test]
async fn a_secret_is_not_shown_even_if_the_crd_lets_the_reference_in() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let rule = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/references/additionalProperties/x-kubernetes-validations";
    let patch = json!([{"op": "remove", "path": rule}]).to_string();
    cluster.kubectl(&[
        "patch",
        "crd",
        "decisionpolicies.trimtab.dev",
        "--type=json",
        "--patch",
        &patch,
    ])?;
    // The host may read the Secrets of its own namespace.
    cluster.kubectl(&[
        "-n",
        "trimtab-system",
        "create",
        "secret",
        "generic",
        "s",
        "--from-literal=a=b",
    ])?;
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "namespace": "trimtab-system", "name": "s"});
    until("the CRD to allow it", async || {
        cluster.unruly_policy("echo", json!({"references": {"key": secret}})).await
    })
    .await?;

    let _host = cluster.host().await?;
    widgets.migrate("m", json!({})).await?;
    let held = cluster.wait_for(MIGRATIONS, "m", |m| !message(m).is_empty()).await?;
    assert_mentions(message(&held), "a plugin is never shown a Secret");
    Ok(())
}

#[tokio::test]
async fn a_forbidden_reference_holds_until_it_may_be_read() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let limited = cluster.limited_user("*.trimtab.dev,*.example.test,*.apiextensions.k8s.io")?;
    let _host = cluster.host_with(&["--kubeconfig", limited]).await?;

    cluster.unruly_policy("freeze", freeze_reference()).await?;
    widgets.migrate("m", json!({})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "m", "ReferenceUnreadable").await?),
        "forbidden",
    );
    cluster
        .wait_for(POLICIES, "unruly", |policy| {
            condition(policy, "Retained")["reason"] == "Forbidden"
        })
        .await?;

    cluster.limited_user("configmaps,namespaces")?;
    cluster.ended("m", "Succeeded").await?;
    cluster
        .wait_for(POLICIES, "unruly", |policy| condition(policy, "Retained")["status"] == "True")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_plugin_s_pause_outlasts_a_fault_and_a_restart() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("list watch", "configmaps").await?;
    let widgets = cluster.widgets(300).await?;
    let host = cluster.host().await?;
    cluster.unruly_policy("freeze", freeze_reference()).await?;
    widgets.migrate("m", json!({"maxObjectsPerSecond": 10})).await?;
    cluster.progressed("m", 10).await?;
    cluster.create(CONFIG_MAPS, &json!({"metadata": {"name": "freeze"}})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "Frozen").await?;
    let done = widgets.in_etcd()?;

    drop(host);
    let unguarded = json!({"settings": {"mode": "panic"}, "skipGate": true, "probationSeconds": 0});
    cluster.edit(POLICIES, "unruly", unguarded).await?;
    cluster.edit(MIGRATIONS, "m", json!({"maxObjectsPerSecond": null})).await?;
    let _host = cluster.host().await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "m", "Trap").await?),
        "the unthinkable happened",
    );
    assert_eq!(widgets.in_etcd()?, done);

    cluster.delete(CONFIG_MAPS, "freeze").await?;
    cluster.edit(POLICIES, "unruly", json!({"settings": {"mode": "freeze"}})).await?;
    cluster.ended("m", "Succeeded").await.map(drop)
}

#[tokio::test]
async fn a_host_waits_for_its_crds_and_the_crds_refuse_nonsense() -> Result<()> {
    let plane = ControlPlane::start(Setup::default()).await?;
    plane.install_roles()?;
    let host = plane.start_host(trimtab(), &["--kubeconfig", "host"]).await?;
    let ready_says = async |words: &str| {
        until("/readyz", async || {
            let response = host.http_get("/readyz")?;
            anyhow::ensure!(response.contains(words), "{response}");
            Ok(())
        })
        .await
    };
    ready_says("trimtab crds").await?;
    assert_mentions(&host.http_get("/healthz")?, "200 OK");
    plane.install_crds(trimtab()).await?;
    ready_says("200 OK").await?;

    let create = async |spec| plane.create_ours(POLICIES, "DecisionPolicy", "p", spec).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "default", "name": "s"});
    let labels = json!({"matchLabels": {"a": "b"}});
    for (key, value, field) in [
        ("decision", json!("lunch"), "spec.decision"),
        ("plugin", json!("oldest-first"), "spec.plugin"),
        ("selector", labels.clone(), "spec.selector"),
        ("namespaceSelector", labels, "spec.namespaceSelector"),
        (
            "selector",
            json!({"matchExpressions": [{"key": "a", "operator": "In"}]}),
            "matchExpressions[0].values",
        ),
        ("references", json!({"key": secret}), "never shown a Secret"),
        ("limits", json!({"memory": "lots"}), "spec.limits.memory"),
        ("limits", json!({"memory": 1_u64 << 32}), "spec.limits.memory"),
        ("limits", json!({"timeout": "soon"}), "spec.limits.timeout"),
    ] {
        let mut spec = json!({"decision": "promotion", "plugin": "builtin:oldest-first"});
        spec[key] = value;
        assert_mentions(&create(spec).await.unwrap_err().to_string(), field);
    }
    create(json!({"decision": "promotion", "plugin": "builtin:oldest-first", "selector": {}, "namespaceSelector": {}})).await?;
    plane.wait_for_reason(POLICIES, "p", "Active").await.map(drop)
}

#[tokio::test]
async fn a_policy_made_to_be_unreadable_stops_nothing_else() -> Result<()> {
    let cluster = Cluster::start().await?;
    let deep = format!("{}1{}", r#"{"a":"#.repeat(300), "}".repeat(300));
    let entry = r#"{"manager": "m", "operation": "Update", "apiVersion": "trimtab.dev/v1alpha1",
        "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:plugin": {}}}}"#;
    let patch = format!(
        r#"{{"metadata": {{"managedFields": [{entry}]}}, "spec": {{"settings": {deep}}}}}"#
    );
    cluster
        .create_policy("deep", json!({"decision": "batch", "plugin": "builtin:fixed-steps"}))
        .await?;
    cluster.kubectl(&["patch", "decisionpolicy", "deep", "--type=merge", "--patch", &patch])?;

    let _host = cluster.host().await?;
    cluster.let_the_host_work("m").await?;
    let invalid = "--for=jsonpath={.status.conditions[0].reason}=InvalidSettings";
    cluster.kubectl(&["wait", "decisionpolicy/deep", invalid]).map(drop)
}

#[tokio::test]
async fn an_edit_binds_a_migration_created_right_after_it_and_a_typo_rests_a_running_one()
-> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("list watch", "configmaps").await?;
    let widgets = cluster.widgets(300).await?;
    let _host = cluster.host().await?;
    cluster
        .create_policy("p", json!({"decision": "promotion", "plugin": "builtin:oldest-first"}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;

    cluster.write_plugin("unruly.wasm", trimtab_harness::test_plugin("unruly"))?;
    cluster
        .edit(POLICIES, "p", json!({"plugin": "file:unruly.wasm", "settings": {"mode": "echo"}}))
        .await?;
    widgets.migrate("m", json!({"maxObjectsPerSecond": 10})).await?;
    let decided = cluster
        .wait_for(MIGRATIONS, "m", |m| m["status"]["decidedBy"]["plugin"] == "file:unruly.wasm")
        .await?;
    assert_eq!(decided["status"]["phase"], "Pending");

    cluster.edit(POLICIES, "p", json!({"settings": {"mode": "freeze"}})).await?;
    cluster.progressed("m", 10).await?;
    let mut typo = freeze_reference();
    typo["references"]["freeze"]["kind"] = "Configmap".into();
    cluster.edit(POLICIES, "p", typo).await?;
    let resting = cluster.wait_for_reason(MIGRATIONS, "m", "ReferenceUnreadable").await?;
    assert_eq!(condition(&resting, "Paused")["status"], "True");
    Ok(())
}
