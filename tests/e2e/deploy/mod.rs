mod address_space;
mod chart;
mod dist;
mod failover;
mod from_source;
mod on_a_node;
mod permissions;
mod restoring;
mod shipped;
mod uninstalling;
mod unseen;
mod upgrading;

use anyhow::Result;
use trimtab_harness::{ControlPlane, binaries};

use crate::fixture::in_repository;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/trimtab-system/leases";

/// Installs or upgrades the chart with real `helm`, and returns what that prints.
fn install_chart(plane: &ControlPlane, flags: &str) -> Result<String> {
    let chart = in_repository("deploy/chart");
    let fixed = [
        "upgrade",
        "--install",
        "trimtab",
        &chart.to_string_lossy(),
        "--namespace=trimtab-system",
        "--create-namespace",
    ];
    plane.run(
        &binaries::tool("helm")?,
        &fixed.into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>(),
    )
}

fn uninstall_chart(plane: &ControlPlane) -> Result<()> {
    let words = ["uninstall", "trimtab", "--namespace=trimtab-system", "--wait"];
    plane.run(&binaries::tool("helm")?, &words).map(drop)
}
