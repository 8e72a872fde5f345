//! What users are given: manifests, alerts, health checks and the archive.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_harness::{
    ControlPlane, Setup,
    binaries::{succeed, tool},
    stateful_set::{ROLLOUTS, Set},
    widgets::Widgets,
};
use trimtab_packaging::{LOCAL_IMAGE, VERSION, archive, manifests};

use crate::fixture::{assert_mentions, in_repository, trimtab};

#[test]
fn the_committed_crds_and_manifests_match_the_code_and_the_chart() -> Result<()> {
    for (path, text) in manifests::render(trimtab())? {
        assert!(
            fs::read_to_string(&path)? == text,
            "{} is out of date; run `make manifests`",
            path.display()
        );
    }
    assert_mentions(
        &fs::read_to_string(in_repository("deploy/chart/Chart.yaml"))?,
        &format!("appVersion: {VERSION}\n"),
    );
    let everything = "--set=serviceMonitor.enabled=true,serviceMonitor.labels.a=b,prometheusRule.enabled=true,grafanaDashboard.enabled=true,approvalPolicy=true,rbac.grantEverything=true,nodeSelector.a=b,networkPolicy.enabled=true,journal.persistence.enabled=true";
    succeed(
        Command::new(tool("helm")?)
            .args(["lint", "--strict", "--kubeconfig=/dev/null", everything])
            .arg(in_repository("deploy/chart")),
    )
}

#[tokio::test]
async fn the_unpacked_archive_installs_its_manifests_and_migrates() -> Result<()> {
    let plane = ControlPlane::start(Setup::default()).await?;
    let stripped = plane.path("stripped");
    succeed(Command::new("strip").arg(trimtab()).arg("-o").arg(&stripped))?;
    let packed =
        archive::build(&stripped, std::env::consts::ARCH.parse()?, LOCAL_IMAGE, &plane.path(""))?;
    succeed(
        Command::new("tar")
            .args(["--strip-components=1", "-xf"])
            .arg(packed)
            .current_dir(plane.path("")),
    )?;
    assert!(
        ["LICENSE", "deploy/chart/Chart.yaml", "wit/deps/batch.wit"]
            .iter()
            .all(|file| plane.path(file).is_file())
    );

    let widgets = Widgets::outdated(&plane, "widgets", 5).await?;
    plane.install_roles()?;
    plane.grant("get list patch", "widgets.example.test").await?;
    let host = plane
        .start_host(
            &plane.path("trimtab"),
            &["--kubeconfig", "host", "--migration-settle", "1s", "--log-format", "json"],
        )
        .await?;
    host.logs("trimtab crds | kubectl apply").await?;
    assert_mentions(&host.http_get("/readyz")?, "503");
    // The namespace enforces restricted Pod Security, which would warn of the Deployment.
    plane.kubectl(&[
        "apply",
        "--server-side",
        "--warnings-as-errors",
        "-f",
        "deploy/trimtab.yaml",
    ])?;
    trimtab_harness::until("the host to be ready", async || {
        host.http_get("/readyz")?.contains("200 OK").then_some(()).context("it is not")
    })
    .await?;
    plane.run(&plane.path("trimtab"), &["migrate", "widgets.example.test"])?;
    assert_eq!(widgets.in_etcd()?, "v2: 5");

    for line in host.log().split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        assert!(serde_json::from_str::<Value>(line)?["message"].is_string(), "{line}");
    }
    // One alert reads a metric that only a rollout has.
    Set { plane: &plane, name: "db" }.create_rollout(json!({})).await?;
    plane.wait_for_reason(ROLLOUTS, "db", "WaitingForStatefulSet").await?;
    let metrics = host.http_get("/metrics")?;
    assert_mentions(&metrics, "trimtab_migration_objects_rewritten_total 5\n");
    let alerts = fs::read_to_string(in_repository("deploy/chart/files/alerts.yaml"))?;
    let words = alerts.split(|c: char| !c.is_alphanumeric() && c != '_');
    // A family with labels is listed only once it has counted something; the fault tests see this one.
    for metric in
        words.filter(|word| word.starts_with("trimtab_") && *word != "trimtab_faults_total")
    {
        assert_mentions(&metrics, &format!("\n{metric}"));
    }
    Ok(())
}

#[test]
fn promtool_accepts_the_alerts_and_sees_them_fire() -> Result<()> {
    succeed(
        Command::new(tool("promtool")?)
            .args(["check", "rules"])
            .arg(in_repository("deploy/chart/files/alerts.yaml")),
    )?;
    succeed(
        Command::new(tool("promtool")?)
            .args(["test", "rules"])
            .arg(in_repository("tests/e2e/deploy/alerts-test.yaml")),
    )
}

#[test]
fn argo_cd_s_health_check_reads_each_state() -> Result<()> {
    let patch: Value =
        serde_saphyr::from_str(&fs::read_to_string(in_repository("deploy/argocd-health.yaml"))?)?;
    let state = |generation, phase, ready, stalled| {
        format!(
            r#"{{observedGeneration = {generation}, phase = "{phase}", conditions = {{{{type = "Ready", status = "{ready}"}}, {{type = "Stalled", status = "{stalled}"}}}}}}"#
        )
    };
    for resource in trimtab_api::resources() {
        let script = patch["data"]
            [format!("resource.customizations.health.trimtab.dev_{}", resource.kind)]
        .as_str()
        .context(resource.kind)?;
        for (status, expected) in [
            ("nil".into(), "Progressing"),
            ("{observedGeneration = -1}".into(), "Progressing"),
            (state(1, "", "True", "False"), "Progressing"),
            (state(2, "", "True", "False"), "Healthy"),
            (state(2, "", "False", "False"), "Progressing"),
            (state(2, "Paused", "False", "False"), "Suspended"),
            (state(2, "Failed", "False", "True"), "Degraded"),
        ] {
            let program = format!(
                "obj = {{metadata = {{generation = 2}}, status = {status}}} io.write((function() {script} end)().status)"
            );
            assert_eq!(
                String::from_utf8(
                    Command::new(tool("lua")?).args(["-e", &program]).output()?.stdout
                )?,
                expected,
                "{status}"
            );
        }
    }
    Ok(())
}

#[test]
fn actionlint_accepts_the_workflows_and_shellcheck_the_script_that_they_run() -> Result<()> {
    let workflows = ["ci.yaml", "release.yaml"].map(|name| format!(".github/workflows/{name}"));
    let mut actionlint = Command::new(tool("actionlint")?);
    actionlint.arg("-shellcheck").arg(tool("shellcheck")?).args(workflows);
    succeed(actionlint.current_dir(in_repository("")))?;
    succeed(Command::new(tool("shellcheck")?).arg(in_repository(".ci/run")))
}

#[test]
fn cargo_deny_accepts_the_dependencies() -> Result<()> {
    let mut deny = Command::new(tool("cargo-deny")?);
    deny.args(["--locked", "--workspace", "check", "licenses", "bans", "sources"]);
    succeed(deny.current_dir(in_repository("")))
}
