//! One set of drivers for a fleet; a gate starts one, and a volume keeps it from being removed.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::DRIVERS;

use crate::stage::{Stage, say};

const SCRATCH: &str = "scratch.example.test";

pub async fn play(stage: &Stage) -> Result<()> {
    let plane = &stage.plane;
    say(
        "The same three StorageDrivers go to a whole fleet. This cluster is on GCP, and none fits:",
    );
    plane.ensure_host_namespace().await?;
    stage.kubectl(
        "-n trimtab-system create configmap trimtab-cluster --from-literal=platform=GCP",
    )?;
    stage.apply_quietly("scratch-driver.yaml", include_str!("../../fleet/scratch-driver.yaml"))?;
    stage.apply_quietly("drivers.yaml", include_str!("../../fleet/drivers.yaml"))?;
    for name in ["ebs.csi.aws.com", "file.csi.azure.com", SCRATCH] {
        plane.wait_for(DRIVERS, name, |driver| driver["status"]["phase"] == "Skipped").await?;
    }
    stage.kubectl("get storagedrivers -o wide")?;

    let gate = |value| {
        format!(
            r#"-n trimtab-system patch configmap trimtab-cluster -p {{"data":{{"gate.ScratchVolumes":"{value}"}}}}"#
        )
    };
    say("Switching its gate on installs one:");
    stage.kubectl(&gate(true))?;
    plane.wait_for_reason(DRIVERS, SCRATCH, "AsExpected").await?;
    stage.kubectl("get csidrivers -o name")?;

    say("Switched off, it should be removed. But a volume uses it, so the host refuses:");
    let volume = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": SCRATCH, "volumeHandle": "1"}});
    plane
        .create(
            "/api/v1/persistentvolumes",
            &json!({"metadata": {"name": "ledger"}, "spec": volume}),
        )
        .await?;
    stage.kubectl(&gate(false))?;
    plane.wait_for_reason(DRIVERS, SCRATCH, "InUse").await?;
    stage.kubectl(&format!("get storagedriver {SCRATCH} -o wide"))
}
