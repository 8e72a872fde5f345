//! A host that may not map the pool of plugin instances.

use std::{fs, path::Path};

use anyhow::Result;

use crate::fixture::{Cluster, assert_mentions, trimtab};

#[tokio::test]
async fn a_fallback_from_pooling_shows_in_the_log_and_a_metric() -> Result<()> {
    const WARNING: &str = "plugins run without the pooling allocator";
    let cluster = Cluster::start().await?;
    let roomy = cluster.host().await?;
    assert_mentions(&roomy.http_get("/metrics")?, "trimtab_pooling_allocator 1\n");
    assert!(!roomy.log().contains(WARNING));

    // The harness starts `sh run FLAGS…`, so this script is what runs. It allows 32 GiB.
    let script = format!(r#"ulimit -v 33554432 && exec "{}" run "$@""#, trimtab().display());
    fs::write(cluster.path("run"), script)?;
    let limited = cluster.start_host(Path::new("/bin/sh"), &["--kubeconfig", "host"]).await?;
    limited.logs(WARNING).await?;
    assert_mentions(&limited.http_get("/metrics")?, "trimtab_pooling_allocator 0\n");
    Ok(())
}
