//! trimtab connects wherever kubectl and oras do. Most cases run those programs too, as the oracle.

mod certificates;
mod kubeconfigs;
mod oidc;
mod proxies;
mod registries;

use std::{path::Path, process::Command};

use anyhow::Result;

use crate::fixture::{Cluster, Ran, trimtab};

/// Every secret in these tests has this in it.
const SECRET: &str = "hunter2";

/// Runs a command off this thread, which serves the proxy and the token service.
async fn finish(mut command: Command) -> Result<Ran> {
    let ran: Ran = tokio::task::spawn_blocking(move || command.output()).await??.try_into()?;
    Ok(ran)
}

async fn run(
    cluster: &Cluster,
    program: &Path,
    args: &[&str],
    variables: &[(&str, &str)],
) -> Result<Ran> {
    let mut command = cluster.command(program);
    command.args(args).envs(variables.iter().copied());
    finish(command).await
}

async fn kubectl_connects(cluster: &Cluster, variables: &[(&str, &str)]) -> Result<()> {
    let kubectl = cluster.programs().join("kubectl");
    let ran = run(cluster, &kubectl, &["get", "--raw=/api/v1/namespaces"], variables).await?;
    assert_eq!(ran.status, Some(0), "kubectl with {variables:?}: {}", ran.stderr);
    Ok(())
}

async fn trimtab_connects(cluster: &Cluster, variables: &[(&str, &str)]) -> Result<()> {
    let ran = run(cluster, trimtab(), &["status"], variables).await?;
    assert_eq!(ran.status, Some(0), "with {variables:?}: {}", ran.stderr);
    Ok(())
}

/// What `trimtab status` says as it fails, which must hold no secret.
async fn refusal(cluster: &Cluster, variables: &[(&str, &str)]) -> Result<String> {
    let ran = run(cluster, trimtab(), &["status"], variables).await?;
    assert!(matches!(ran.status, Some(1 | 2)) && !ran.stderr.contains(SECRET), "{}", ran.stderr);
    Ok(ran.stderr)
}
