//! One whole change of policy: replay, the gate, shadow, promotion and rollback.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{POLICIES, stateful_set::Set};

use crate::stage::{Stage, say};

const CANARY: &str = r#"--plugin builtin:cautious-canary --settings {"soakSeconds":0}"#;

pub async fn play(stage: &Stage) -> Result<()> {
    let db = Set { plane: &stage.plane, name: "db" };
    let journal = stage.state_dir()?;
    say(
        "Now the rule itself changes. First the journal: what was decided, and what another plugin would have said.",
    );
    stage.trimtab(&format!("explain batchrollout/db --state-dir {journal}"))?;
    stage.trimtab_fails(&format!("replay {journal} {CANARY}"))?;

    say("A revision that faults on a subject's latest request never goes live:");
    stage.trimtab("policy apply databases --plugin builtin:fixed-steps")?;
    stage.kubectl(
        r#"patch decisionpolicy databases --type=merge -p {"spec":{"limits":{"fuel":100}}}"#,
    )?;
    stage.plane.wait_for_reason(POLICIES, "databases", "GateFailed").await?;
    stage.trimtab("status")?;
    stage.trimtab("policy rollback databases")?;

    say("The new plugin shadows a real rollout. It is asked, and not followed:");
    stage.trimtab(&format!("policy apply databases {CANARY} --candidate"))?;
    stage.kubectl("set image statefulset/db main=v3")?;
    db.runs(&["v3"; 10].join(" ")).await?;
    db.reaches("RolledOut").await?;
    stage
        .plane
        .wait_for(POLICIES, "databases", |policy| {
            policy["status"]["candidate"]["examples"][0] != json!(null)
        })
        .await?;
    stage.trimtab("status")?;
    stage.kubectl("get decisionpolicy databases -o jsonpath={.status.candidate.examples[0]}")?;

    say("Promoted, it sends the next image out as 1, 2, 4, 8, 10. One command takes it back:");
    stage.trimtab("policy promote databases")?;
    stage.kubectl("set image statefulset/db main=v4")?;
    stage.trimtab("rollout watch db --timeout 2m")?;
    stage.trimtab("policy rollback databases")
}
