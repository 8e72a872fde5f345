//! A freeze in CEL and a soak delay a rollout, beside the policy that decides for it.

use anyhow::Result;
use trimtab_harness::{POLICIES, stateful_set::Set};

use crate::stage::{Stage, say, show};

pub async fn play(stage: &Stage) -> Result<()> {
    let db = Set { plane: &stage.plane, name: "db" };
    say(
        "Guards bind whoever decides, and can only make an answer stricter. These two need no compiler:",
    );
    stage.apply(include_str!("../../freeze.yaml"))?;
    stage.plane.wait_for_reason(POLICIES, "freeze", "Active").await?;
    stage.trimtab(
        r#"policy apply soak --plugin builtin:soak --settings {"seconds":1} --mode Guard"#,
    )?;

    say("The team freezes its own namespace, and the next image reaches no pod:");
    stage.kubectl("create configmap freeze")?;
    stage.kubectl("set image statefulset/db main=v5")?;
    db.reaches("Frozen").await?;
    stage.trimtab("rollout status db")?;
    show(&format!("pods: {}", db.images().await?));

    say("Once the freeze is gone it goes out, and each batch soaks for a second:");
    stage.kubectl("delete configmap freeze")?;
    stage.trimtab("rollout watch db --timeout 2m")?;
    stage.trimtab(&format!("explain batchrollout/db --state-dir {}", stage.state_dir()?))
}
