//! The application waits on a second cluster, and starts there once the first is gone.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{ControlPlane, STANDBYS, Setup, stateful_set::Set, widgets};

use crate::stage::{Stage, say, show};

pub async fn play(stage: Stage) -> Result<()> {
    say(
        "Last, a second control plane becomes the standby. It has the widgets' CRD, as their operator would.",
    );
    let standby = ControlPlane::start(Setup::default()).await?;
    let crd = stage.plane.get(trimtab_harness::CRDS, "widgets.example.test").await?;
    standby
        .create(
            trimtab_harness::CRDS,
            &json!({"metadata": {"name": crd["metadata"]["name"]}, "spec": crd["spec"]}),
        )
        .await?;
    stage.plane.kubectl(&["delete", "batchrollout/db", "batchrollout/agent", "daemonset/agent"])?;
    stage.plane.kubectl(&[
        "delete",
        "--raw",
        &format!(
            "/apis/example.test/v2/namespaces/default/widgets?fieldSelector=metadata.name!={}",
            widgets::name(0)
        ),
    ])?;
    stage.plane.link_to(&standby, "dr-site", |_| {}).await?;
    stage.apply(include_str!("../../shop-standby.yaml"))?;
    stage.plane.wait_for_reason(STANDBYS, "shop", "Synced").await?;
    stage.kubectl("get standbys")?;

    say("Now the first cluster, and its host, are shut down. On the standby nothing runs:");
    let stage = stage.move_to(standby);
    stage.kubectl("get statefulsets,pods,widgets")?;
    say("Activation needs only the standby:");
    stage.trimtab("standby activate shop")?;
    let db = Set { plane: &stage.plane, name: "db" };
    db.runs(&["v5"; 10].join(" ")).await?;
    show(&format!("pods: {}", db.images().await?));
    stage.kubectl("get widgets")
}
