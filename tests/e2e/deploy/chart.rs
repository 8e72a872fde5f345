//! The chart's values, as a real API server stores them.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    ControlPlane, Setup,
    binaries::{OLDEST_KUBERNETES, tool},
};

use super::install_chart;
use crate::fixture::{Ran, assert_mentions, in_repository, trimtab};

const NOT_IN_FORCE: &str = "hold policy is not in force, because";

fn get(plane: &ControlPlane, object: &str) -> Result<Value> {
    Ok(serde_json::from_str(&plane.kubectl(&[
        "get",
        "-n",
        "trimtab-system",
        object,
        "-o",
        "json",
    ])?)?)
}

fn status_notes(plane: &ControlPlane, flags: &[&str]) -> Result<String> {
    let ran: Ran = plane.command(trimtab()).arg("status").args(flags).output()?.try_into()?;
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    Ok(ran.stderr)
}

fn template(flags: &[&str]) -> Result<Ran> {
    let mut helm = Command::new(tool("helm")?);
    helm.args(["template", "--kubeconfig=/dev/null"]).args(flags);
    helm.arg(in_repository("deploy/chart")).output()?.try_into()
}

#[tokio::test]
async fn the_values_of_a_platform_team_reach_the_oldest_kubernetes() -> Result<()> {
    let plane =
        ControlPlane::start(Setup { release: Some(OLDEST_KUBERNETES), ..Setup::default() }).await?;
    let digest = format!("sha256:{}", "a".repeat(64));
    let term =
        json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["system"]}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let scrapers = json!([{"namespaceSelector": {"matchLabels": {"role": "monitoring"}}}]);
    let egress = json!([{"ports": [{"port": 6443, "protocol": "TCP"}]}]);
    let values = json!({
        "image": {"repository": "registry.example/trimtab", "tag": "1", "digest": digest},
        "commonLabels": {"cost-centre": 12345678, "app.kubernetes.io/name": "other"},
        "podLabels": {"sidecar.istio.io/inject": false},
        "serviceAccount": {"annotations": {"example.test/role": "arn:1: {{ x }}"}},
        "podAnnotations": {"prometheus.io/port": 9464},
    "nodeSelector": {"spot": true},
    "enabled": true,
        "affinity": affinity,
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "networkPolicy": {"enabled": true, "metricsFrom": scrapers, "egress": egress},
        "approvalPolicy": true,
        "grafanaDashboard": {"enabled": true, "annotations": {"folder": 1}},
    });
    fs::write(plane.path("values.yaml"), values.to_string())?;
    let notes = install_chart(&plane, "--values values.yaml")?;
    assert_mentions(&notes, &format!("{NOT_IN_FORCE} this cluster does not serve"));
    assert_mentions(
        &status_notes(&plane, &[])?,
        &format!("{NOT_IN_FORCE} this cluster does not serve"),
    );

    let manifest =
        plane.run(&tool("helm")?, &["get", "manifest", "trimtab", "-n", "trimtab-system"])?;
    fs::write(plane.path("manifest.yaml"), manifest)?;
    let objects = get(&plane, "--filename=manifest.yaml")?["items"].take();
    assert!(objects.as_array().is_some_and(|objects| objects.len() > 15));
    for object in objects.as_array().into_iter().flatten() {
        assert_eq!(object["metadata"]["labels"]["cost-centre"], "12345678", "{object}");
    }
    let template = get(&plane, "deployment/trimtab")?["spec"]["template"].take();
    let labels = json!({"app.kubernetes.io/name": "trimtab", "cost-centre": "12345678", "sidecar.istio.io/inject": "false"});
    let pod = &template["spec"];
    assert_eq!((&template["metadata"]["labels"], &pod["affinity"]), (&labels, &affinity));
    assert_eq!(pod["containers"][0]["image"], format!("registry.example/trimtab:1@{digest}"));
    assert_eq!(template["metadata"]["annotations"]["prometheus.io/port"], "9464");
    assert_eq!(pod["nodeSelector"]["spot"], "true");
    let ours = json!({"matchLabels": {"app.kubernetes.io/name": "trimtab"}});
    assert_eq!(
        pod["topologySpreadConstraints"],
        json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": ours}])
    );
    let account = get(&plane, "serviceaccount/trimtab")?;
    assert_eq!(account["metadata"]["annotations"]["example.test/role"], "arn:1: {{ x }}");
    let ingress = json!([{"from": scrapers, "ports": [{"port": 9464, "protocol": "TCP"}]}]);
    assert_eq!(
        get(&plane, "networkpolicy/trimtab")?["spec"],
        json!({"podSelector": ours, "policyTypes": ["Ingress", "Egress"], "ingress": ingress, "egress": egress})
    );

    // Labels may change again once the claims exist.
    let persistent = "--values values.yaml --set journal.persistence.enabled=true";
    install_chart(&plane, persistent)?;
    install_chart(&plane, &format!("{persistent} --set commonLabels.team=storage"))?;
    let claims = "/api/v1/namespaces/trimtab-system/persistentvolumeclaims";
    plane.wait_for(claims, "state-trimtab-1", |_| true).await?;
    assert!(get(&plane, "deployment/trimtab").is_err());
    Ok(())
}

#[tokio::test]
async fn the_notes_and_status_say_when_the_hold_policy_is_not_installed() -> Result<()> {
    let plane =
        ControlPlane::start(Setup { api_server: Setup::MUTATING_POLICIES, ..Setup::default() })
            .await?;
    let notes = install_chart(&plane, "--set holdPolicy=false")?;
    assert_mentions(&notes, &format!("{NOT_IN_FORCE} holdPolicy is false"));
    assert_mentions(
        &status_notes(&plane, &[])?,
        "there is no MutatingAdmissionPolicy trimtab-hold",
    );

    assert!(!install_chart(&plane, "--set holdPolicy=true")?.contains(NOT_IN_FORCE));
    assert_eq!(status_notes(&plane, &[])?, "");
    plane.write_host_kubeconfig()?;
    assert_mentions(&status_notes(&plane, &["--kubeconfig=host"])?, "hold policy is unchecked");

    plane.kubectl(&["delete", "mutatingadmissionpolicybinding", "trimtab-hold"])?;
    assert_mentions(&status_notes(&plane, &[])?, "there is no MutatingAdmissionPolicyBinding");
    Ok(())
}

#[test]
fn the_chart_refuses_an_older_kubernetes_and_a_malformed_digest() -> Result<()> {
    assert_mentions(&template(&["--kube-version=1.30.9"])?.stderr, "kubeVersion");
    assert_eq!(template(&["--kube-version=1.31.4-eks-2d5f260"])?.status, Some(0));
    assert_mentions(&template(&["--set=image.digest=abc"])?.stderr, "digest");
    Ok(())
}

/// `helm upgrade --reuse-values` renders today's templates with the release's values alone.
#[test]
fn the_chart_renders_with_only_the_released_values() -> Result<()> {
    let newer = "--set=journal=null,networkPolicy=null,serviceAccount=null,commonLabels=null,podLabels=null,affinity=null,topologySpreadConstraints=null,image.digest=null,grafanaDashboard=null";
    let (without, with) = (template(&[newer])?, template(&[])?);
    assert_eq!((without.status, without.stdout), (Some(0), with.stdout), "{}", without.stderr);
    Ok(())
}

#[test]
fn the_plain_hold_policy_is_the_same_in_both_api_versions() -> Result<()> {
    let [beta, stable] = ["hold-policy.yaml", "hold-policy-v1.yaml"]
        .map(|name| fs::read_to_string(in_repository("deploy").join(name)));
    let (beta, line) =
        (beta?, |version| format!("apiVersion: admissionregistration.k8s.io/{version}\n"));
    assert_eq!(beta.matches(&line("v1beta1")).count(), 2);
    assert_eq!(beta.replace(&line("v1beta1"), &line("v1")), stable?);
    Ok(())
}

#[tokio::test]
async fn a_hold_policy_that_is_stored_while_its_feature_gate_is_off_is_not_in_force() -> Result<()>
{
    let api_server = &["--runtime-config=admissionregistration.k8s.io/v1beta1=true"];
    let plane = ControlPlane::start(Setup { api_server, ..Setup::default() }).await?;
    assert_mentions(&install_chart(&plane, "")?, "only while the feature gate");
    assert_mentions(&status_notes(&plane, &[])?, &format!("{NOT_IN_FORCE} the feature gate"));
    Ok(())
}

#[test]
fn the_state_volume_has_room_for_the_journal_and_a_size_that_the_host_would_refuse_is_refused()
-> Result<()> {
    let render = |size: &str| template(&[&format!("--set=journal.size={size}")]);
    for (size, volume) in [("200Mi", "1224Mi"), ("2Gi", "3072Mi")] {
        let rendered = render(size)?.stdout;
        assert_mentions(&rendered, &format!("--journal-size={size}"));
        assert_mentions(&rendered, &format!("sizeLimit: {volume}"));
    }
    assert_mentions(&render("64MB")?.stderr, "journal");
    Ok(())
}
