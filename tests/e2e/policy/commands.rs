use anyhow::Result;
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::POLICIES;

use crate::fixture::{Cluster, assert_mentions};

#[tokio::test]
async fn a_local_file_is_applied_tried_promoted_and_rolled_back() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    let digest = |name| builtin::bytes(name).map(|bytes| Digest::of(bytes).to_string());
    let active = async || {
        Ok::<_, anyhow::Error>(cluster.get(POLICIES, "p").await?["status"]["active"].take())
    };
    for name in ["fixed-steps", "cautious-canary", "union"] {
        std::fs::write(cluster.path(name), builtin::bytes(name)?)?;
    }

    cluster.succeeds(r#"policy apply p --plugin fixed-steps --settings {"strict":true}"#).await?;
    assert_eq!(active().await?["digest"], digest("fixed-steps")?);
    for (plugin, words) in [
        ("union", "not batch"),
        ("cautious-canary", "unknown field `strict`"),
        ("kubeconfig", "not WebAssembly"),
    ] {
        let ran = cluster.trimtab(&["policy", "apply", "p", "--plugin", plugin]).await?;
        assert_eq!(ran.status, Some(2));
        assert_mentions(&ran.stderr, words);
    }

    let other = ["policy", "apply", "p", "--plugin", "fixed-steps", "--decision", "driver"];
    assert_mentions(&cluster.trimtab(&other).await?.stderr, "not driver");

    let tried = cluster
        .succeeds("policy apply p --plugin cautious-canary --settings {} --candidate --percent 10")
        .await?;
    assert_mentions(&tried, "10% of subjects");
    let before = cluster.get(POLICIES, "p").await?;
    let manifest = cluster.succeeds("policy promote p --dry-run -o yaml").await?;
    assert!(
        !manifest.contains("status")
            && !manifest.contains("candidate")
            && !manifest.contains("uid"),
        "{manifest}"
    );
    assert_eq!(cluster.get(POLICIES, "p").await?["spec"], before["spec"]);

    cluster.succeeds("policy promote p").await?;
    assert_eq!(active().await?["digest"], digest("cautious-canary")?);
    assert_eq!(cluster.get(POLICIES, "p").await?["spec"]["candidate"], Value::Null);
    cluster.succeeds("policy rollback p").await?;
    let restored = active().await?;
    assert_eq!(
        (&restored["digest"], &restored["settings"]),
        (&json!(digest("fixed-steps")?), &json!({"strict": true}))
    );

    std::fs::write(
        cluster.path("q.yaml"),
        cluster.succeeds("policy apply q --plugin union --dry-run -o yaml").await?,
    )?;
    assert!(cluster.get(POLICIES, "q").await.is_err());
    cluster.kubectl(&["apply", "--server-side", "-f", "q.yaml"])?;
    assert_eq!(
        cluster.wait_for_reason(POLICIES, "q", "Active").await?["status"]["active"]["digest"],
        digest("union")?
    );
    Ok(())
}

#[tokio::test]
async fn rollback_brings_back_the_bytes_of_a_file_that_was_overwritten() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "file:p.wasm"})).await?;
    for name in ["fixed-steps", "cautious-canary"] {
        cluster.write_plugin("p.wasm", builtin::bytes(name)?)?;
        let digest = Digest::of(builtin::bytes(name)?).to_string();
        cluster.wait_for(POLICIES, "p", |p| p["status"]["active"]["digest"] == digest).await?;
    }
    let said = cluster.succeeds("policy rollback p").await?;
    assert_mentions(&said, Digest::of(builtin::bytes("fixed-steps")?).hex());
    Ok(())
}
