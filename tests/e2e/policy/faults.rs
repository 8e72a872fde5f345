use anyhow::Result;
use serde_json::json;
use trimtab_harness::{MIGRATIONS, POLICIES, condition, widgets::Widgets};

use crate::fixture::{Cluster, assert_mentions, message};

#[tokio::test]
async fn each_misbehaviour_gives_its_fault_while_other_work_goes_on() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(3).await?;
    let other = Widgets::outdated(&cluster, "gadgets", 600).await?;
    let host = cluster.host().await?;
    other.migrate("other", json!({"maxObjectsPerSecond": 5})).await?;
    cluster.progressed("other", 1).await?;

    cluster.unruly_policy("refuse", json!({})).await?;
    widgets.migrate("a", json!({})).await?;
    widgets.migrate("b", json!({})).await?;
    // A generous timeout, so that on a busy machine the fuel still runs out first.
    let patient = json!({"timeout": "30s", "fuel": null});
    for (mode, limits, fault, words) in [
        ("refuse", &patient, "PluginError", r"not today\u{1b}[2J"),
        ("spin", &patient, "OutOfFuel", "fuel"),
        ("spin", &json!({"timeout": "300ms", "fuel": 1_u64 << 60}), "Timeout", "300ms"),
        (
            "hoard",
            &json!({"timeout": "30s", "fuel": null, "memory": "32Mi"}),
            "OutOfMemory",
            "33554432",
        ),
        ("overflow", &patient, "Trap", "stack"),
        ("flood", &patient, "AnswerTooLarge", "4 MiB"),
        ("promote-all", &patient, "AnswerRejected", "one-per-target"),
    ] {
        cluster
            .edit(POLICIES, "unruly", json!({"settings": {"mode": mode}, "limits": limits}))
            .await?;
        for name in ["a", "b"] {
            let held = cluster.wait_for_reason(MIGRATIONS, name, fault).await?;
            assert_eq!(
                (&held["status"]["phase"], &condition(&held, "Stalled")["status"]),
                (&json!("Pending"), &json!("True"))
            );
            assert_mentions(message(&held), words);
        }
        let running = cluster
            .wait_for(MIGRATIONS, "other", |m| condition(m, "Decided")["reason"] == fault)
            .await?;
        cluster
            .progressed("other", running["status"]["rewritten"].as_i64().unwrap_or_default() + 1)
            .await?;
        assert_mentions(&host.http_get("/readyz")?, "200 OK");
        assert_mentions(
            &host.http_get("/metrics")?,
            &format!(r#"trimtab_faults_total{{decision="promotion",reason="{fault}"}}"#),
        );
    }
    assert_eq!(widgets.in_etcd()?, "v1: 3");
    assert!(!host.log().contains('\x1b'));

    cluster.delete(POLICIES, "unruly").await?;
    cluster.ended("b", "Succeeded").await?;
    host.ensure_running()
}
