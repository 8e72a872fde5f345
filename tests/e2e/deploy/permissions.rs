use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{
    ControlPlane, HOST_USER, MIGRATIONS, Setup, stateful_set::Set, until, widgets::Widgets,
};

use super::{install_chart, uninstall_chart};
use crate::fixture::{assert_mentions, message, trimtab};

fn may(plane: &ControlPlane, user: &str, action: &str) -> bool {
    plane
        .kubectl(
            &["auth", "can-i", "--as", user]
                .into_iter()
                .chain(action.split(' '))
                .collect::<Vec<_>>(),
        )
        .is_ok()
}

async fn comes_to(plane: &ControlPlane, user: &str, action: &str, is_allowed: bool) -> Result<()> {
    until(action, async || {
        ensure!(may(plane, user, action) == is_allowed);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_host_has_only_what_its_controllers_need_and_a_forbidden_names_the_rule_to_add()
-> Result<()> {
    let plane = ControlPlane::start(Setup::default()).await?;
    install_chart(&plane, "")?;
    comes_to(&plane, HOST_USER, "patch statefulsets -A", true).await?;
    assert!(may(&plane, HOST_USER, "get secrets -n trimtab-system"));
    for action in [
        "get secrets -n default",
        "list configmaps -n default",
        "patch deployments -A",
        "create pods -A",
        "create jobs -A",
        "create clusterrolebindings",
    ] {
        assert!(!may(&plane, HOST_USER, action), "{action}");
    }

    let widgets = Widgets::outdated(&plane, "widgets", 3).await?;
    plane.write_kubeconfig("host", |config| config["users"][0]["user"]["as"] = HOST_USER.into())?;
    let _host = plane
        .start_host(
            trimtab(),
            &["--kubeconfig", "host", "--migration-settle", "1s", "--controllers", "migration"],
        )
        .await?;
    widgets.migrate("m", json!({})).await?;
    let mut rules = Vec::new();
    for verbs in ["get, list, watch", "patch"] {
        let refused = plane
            .wait_for(MIGRATIONS, "m", |m| message(m).contains(&format!("verbs: [{verbs}]")))
            .await?;
        rules.extend(
            message(&refused)
                .split_once("the RBAC rule to add is ")
                .map(|(_, rule)| rule.to_owned()),
        );
        std::fs::write(
            plane.path("values.yaml"),
            format!("controllers: [migration]\nrbac: {{extraRules: [{}]}}", rules.join(", ")),
        )?;
        install_chart(&plane, "--values values.yaml")?;
    }
    plane.wait_for(MIGRATIONS, "m", |m| m["status"]["phase"] == "Succeeded").await?;
    assert!(!may(&plane, HOST_USER, "delete pods -A"));

    install_chart(&plane, "--set rbac.hooks=true")?;
    comes_to(&plane, HOST_USER, "create jobs -A", true).await?;
    let evict = "create pods --subresource=eviction -A";
    assert!(!may(&plane, HOST_USER, evict));
    install_chart(&plane, "--set rbac.evictions=true")?;
    comes_to(&plane, HOST_USER, evict, true).await?;
    for is_granted in [true, false] {
        install_chart(&plane, &format!("--set rbac.grantEverything={is_granted}"))?;
        comes_to(&plane, HOST_USER, "get secrets -n default", is_granted).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_labelled_role_is_granted_and_withdrawn_and_an_uninstall_leaves_no_role() -> Result<()> {
    const MEMBER: &str = "trimtab.dev/aggregate-to-host=true";
    let plane = ControlPlane::start(Setup::default()).await?;
    install_chart(&plane, "")?;
    plane.kubectl(&["create", "clusterrole", "mine", "--verb=list", "--resource=services"])?;
    plane.kubectl(&["label", "clusterrole", "mine", MEMBER])?;
    comes_to(&plane, HOST_USER, "list services -A", true).await?;
    plane.kubectl(&["delete", "clusterrole", "mine"])?;
    comes_to(&plane, HOST_USER, "list services -A", false).await?;

    install_chart(&plane, "--set rbac.grantEverything=true")?;
    // A member that went with the chart could bring the aggregate back, but only now and then.
    assert_eq!(plane.kubectl(&["get", "clusterroles", "-o=name", "--selector", MEMBER])?, "");
    uninstall_chart(&plane)?;
    let left = plane.kubectl(&["get", "clusterroles,clusterrolebindings", "-o=name"])?;
    assert!(!left.contains("trimtab"), "{left}");
    Ok(())
}

#[tokio::test]
async fn editors_manage_rollouts_and_only_approvers_approve() -> Result<()> {
    let plane = ControlPlane::start(Setup::default()).await?;
    install_chart(&plane, "--set approvalPolicy=true")?;
    for (user, role) in [("viewer", "view"), ("editor", "edit"), ("approver", "trimtab-approver")] {
        plane.kubectl(&["create", "rolebinding", user, "--clusterrole", role, "--user", user])?;
    }
    comes_to(&plane, "viewer", "list batchrollouts", true).await?;
    comes_to(&plane, "editor", "patch batchrollouts", true).await?;
    assert!(
        !may(&plane, "viewer", "patch batchrollouts")
            && !may(&plane, "editor", "create decisionpolicies")
    );

    Set { plane: &plane, name: "db" }
        .create_rollout(json!({"numBatches": 3, "batchPartition": 0, "undoWindow": 2}))
        .await?;
    let patch = |user, patch: &serde_json::Value| {
        plane.kubectl(&[
            "patch",
            "batchrollout/db",
            "--as",
            user,
            "--dry-run=server",
            "--type=merge",
            "-p",
            &patch.to_string(),
        ])
    };
    for approval in [
        json!({"metadata": {"annotations": {"trimtab.dev/approved-revision": "db-1"}}}),
        json!({"spec": {"batchPartition": 1}}),
        json!({"spec": {"batchPartition": null}}),
        json!({"spec": {"numBatches": 1}}),
        json!({"spec": {"undoWindow": 3}}),
    ] {
        let refusal = until("a refusal", async || {
            patch("editor", &approval).err().ok_or(anyhow::anyhow!("{approval} is allowed"))
        })
        .await?;
        assert_mentions(&refusal.to_string(), "takes the verb approve");
        patch("approver", &approval)?;
    }
    patch("editor", &json!({"spec": {"paused": true, "undoWindow": null}})).map(drop)
}
