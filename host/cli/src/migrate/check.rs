//! `trimtab migrate --check`: whether new CRDs will apply, and what must be migrated first.

use std::path::PathBuf;

use kube::{Client, ResourceExt};
use serde::Serialize;
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_operator::field_loss;
use trimtab_plan::migration::{
    definition::{self, Definition},
    field_loss::{FieldAtRisk, LossCheck},
    upgrade::{self, UpgradeVerdict},
};
use trimtab_runtime::{error::missing_rule, executor};

use super::definitions;
use crate::{
    connection::Connection,
    failure::Failure,
    input,
    output::{self, Format},
    policy_files::manifests,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
    resource: String,
    verdict: UpgradeVerdict,
    message: String,
    /// The values that the next migration would erase, before the upgrade or after it.
    fields_at_risk: Vec<FieldAtRisk>,
    /// The checks that could not be made, each with its cause.
    unchecked: Vec<String>,
}

pub async fn run(
    paths: &[PathBuf],
    is_recursive: bool,
    format: Format,
    connection: &Connection,
) -> Result<(), Failure> {
    let crds = read(paths, is_recursive)?;
    let (client, _) = connection.client()?;
    let clashes = |live: &Definition| crds.iter().any(|(next, _)| upgrade::names_clash(live, next));
    let rivals = match definitions::matching(&client, clashes).await {
        Err(failure) if failure.is_forbidden() => {
            output::note(&format!(
                "note: names that are taken go unchecked: {}",
                failure.message()
            ));
            Vec::new()
        }
        listed => listed?,
    };
    let mut findings = Vec::new();
    for (next, manifest) in &crds {
        let mut finding = Finding {
            resource: next.0.name_any(),
            verdict: UpgradeVerdict::New,
            message: String::new(),
            fields_at_risk: Vec::new(),
            unchecked: Vec::new(),
        };
        if let Some(rival) = rivals.iter().find(|live| upgrade::names_clash(live, next)) {
            let message =
                format!("{} has one of its names, so it would not be served", rival.0.name_any());
            (finding.verdict, finding.message) = (UpgradeVerdict::Refused, message);
        } else if let Err(failure) = check(&client, next, manifest, &mut finding).await {
            (finding.verdict, finding.message) = (UpgradeVerdict::Unknown, failure.message());
        }
        findings.push(finding);
    }
    if format == Format::Json {
        output::json(&findings)?;
    } else {
        let heading = ["CRD", "VERDICT", "DETAILS"].map(String::from);
        output::table([heading].into_iter().chain(findings.iter().flat_map(rows)))?;
    }
    match findings.iter().filter(|finding| finding.verdict.is_obstacle()).count() {
        0 => Ok(()),
        some => {
            Err(Failure::failed(format!("{some} of {} CRDs cannot be applied yet", crds.len())))
        }
    }
}

/// The CRDs among the manifests, each also as it was written. An operator's bundle has other objects too.
fn read(paths: &[PathBuf], is_recursive: bool) -> Result<Vec<(Definition, Value)>, Failure> {
    let (mut crds, kind) = (Vec::new(), definition::resource());
    for path in paths {
        for manifest in manifests::read_as_kubectl(path, is_recursive)? {
            if manifest.kind() != kind.kind || manifest.group() != kind.group {
                continue;
            }
            let bad = |why: &dyn std::fmt::Display| Failure::bad_input(manifest.blame(why));
            input::object_name(manifest.name()).map_err(|why| bad(&why))?;
            let crd = serde_json::from_value(manifest.object.clone()).map_err(|why| bad(&why))?;
            crds.push((Definition(crd), manifest.object));
        }
    }
    if crds.is_empty() {
        return Err(Failure::bad_input("there is no CustomResourceDefinition in those files"));
    }
    Ok(crds)
}

async fn check(
    client: &Client,
    next: &Definition,
    manifest: &Value,
    finding: &mut Finding,
) -> Result<(), Failure> {
    let live = definitions::get(client, &next.0.name_any()).await?;
    if live.is_some() {
        finding.verdict = UpgradeVerdict::Applies;
    }
    match executor::dry_run(client, &upgrade::trial(live.as_ref(), next, manifest)).await {
        Ok(_) => {}
        Err(error) if error.is_transient() || error.is_stale() || error.code() == Some(401) => {
            return Err(error.cause(&format!("try the CRD {}", finding.resource)).into());
        }
        Err(error) if missing_rule(&error.to_string()).is_some() => {
            finding.unchecked.push(error.cause("ask the API server whether it is valid").message);
        }
        Err(error) => {
            (finding.verdict, finding.message) = (UpgradeVerdict::Refused, error.to_string());
            return Ok(());
        }
    }
    let Some(live) = &live else { return Ok(()) };

    let mut obstacle = upgrade::stored_obstacle(live, next);
    let dropped = upgrade::dropped_versions(live, next);
    if obstacle.is_none()
        && !dropped.is_empty()
        && let Some(version) = live.request_version()
    {
        let resource = live.resource_in(version);
        let listed = definitions::for_each_object(client, &resource, |object| {
            obstacle =
                obstacle.take().or_else(|| upgrade::manager_obstacle(live, &dropped, object));
        });
        match listed.await {
            Err(failure) if failure.is_forbidden() => finding.unchecked.push(failure.message()),
            listed => listed?,
        }
    }
    if let Some(obstacle) = obstacle {
        (finding.verdict, finding.message) = obstacle;
    } else if live.stored_versions() != [next.storage_version()] {
        finding.message = format!("afterwards, run `trimtab migrate {}`", finding.resource);
    }

    // What a release in between will convert is not known.
    if finding.verdict != UpgradeVerdict::UpgradeInSteps {
        let is_migrated_first = finding.verdict == UpgradeVerdict::MigrateFirst;
        let loss_check = LossCheck::between(live, if is_migrated_first { live } else { next });
        match field_loss::survey(client, live, &loss_check).await {
            Err(cause) if cause.reason == Reason::Forbidden => {
                finding.unchecked.push(cause.message)
            }
            found => finding.fields_at_risk = found?.into_list(),
        }
    }
    Ok(())
}

fn rows(finding: &Finding) -> Vec<[String; 3]> {
    let at_risk = finding.fields_at_risk.iter().map(|field| format!("at risk: {field}"));
    let unchecked = finding.unchecked.iter().map(|cause| format!("unchecked: {cause}"));
    let mut details = [finding.message.clone()]
        .into_iter()
        .filter(|it| !it.is_empty())
        .chain(at_risk)
        .chain(unchecked);
    let first = [
        finding.resource.clone(),
        format!("{:?}", finding.verdict),
        details.next().unwrap_or_default(),
    ];
    [first].into_iter().chain(details.map(|line| [String::new(), String::new(), line])).collect()
}
