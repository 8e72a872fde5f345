//! `trimtab migrate --dry-run`: what each migration would meet. It only reads.

use kube::Client;
use serde::Serialize;
use trimtab_api::migration::Target;
use trimtab_operator::field_loss;
use trimtab_plan::migration::field_loss::{FieldAtRisk, LossCheck};
use trimtab_runtime::discovery;

use super::definitions;
use crate::{
    failure::Failure,
    output::{self, Format},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preview {
    resource: String,
    /// Only a CRD tells its versions.
    stored_versions: Vec<String>,
    storage_version: Option<String>,
    objects: Option<u64>,
    fields_at_risk: Vec<FieldAtRisk>,
    /// What kept the objects from being read.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// A resource that cannot be read is reported, and fails the command once the others are shown.
pub async fn run(client: &Client, targets: Vec<Target>, format: Format) -> Result<(), Failure> {
    let mut previews = Vec::new();
    for target in &targets {
        let mut preview = Preview { resource: target.to_string(), ..Preview::default() };
        preview.error = fill_in(client, target, &mut preview).await.err().map(|it| it.message());
        previews.push(preview);
    }
    if format == Format::Json {
        output::json(&previews)?;
    } else if !previews.is_empty() {
        let heading = ["RESOURCE", "STORED", "STORAGE", "OBJECTS", "FIELDS AT RISK"];
        output::table(
            [heading.map(String::from)].into_iter().chain(previews.iter().flat_map(rows)),
        )?;
    }

    let mut outcome = Ok(());
    for Preview { resource, error, .. } in &previews {
        if let Some(error) = error {
            output::note(&format!("error: {resource}: {error}"));
            outcome = Err(Failure::Shown);
        }
    }
    outcome
}

async fn fill_in(client: &Client, target: &Target, preview: &mut Preview) -> Result<(), Failure> {
    let resource = match definitions::get(client, &target.to_string()).await? {
        Some(crd) => {
            preview.stored_versions = crd.stored_versions().into_iter().map(Into::into).collect();
            preview.storage_version = Some(crd.storage_version().into());
            let at_risk = field_loss::survey(client, &crd, &LossCheck::new(&crd)).await?;
            preview.fields_at_risk = at_risk.into_list();
            crd.request_version().map(|version| crd.resource_in(version))
        }
        None => {
            let served = discovery::find_plural(client, &target.group, &target.resource).await;
            served.map_err(Failure::cannot("look it up"))?.map(|served| served.resource)
        }
    };
    let resource = resource.ok_or_else(|| Failure::failed("no version of it is served"))?;
    let mut objects = 0;
    definitions::for_each_object(client, &resource, |_| objects += 1).await?;
    preview.objects = Some(objects);
    Ok(())
}

/// A row for each field at risk, or one that says there is none.
fn rows(preview: &Preview) -> Vec<[String; 5]> {
    let mut fields = preview.fields_at_risk.iter().map(ToString::to_string);
    let otherwise = if preview.error.is_some() { "unknown" } else { "none" };
    let first = [
        preview.resource.clone(),
        preview.stored_versions.join(","),
        preview.storage_version.clone().unwrap_or_default(),
        preview.objects.map_or("unknown".into(), |objects| objects.to_string()),
        fields.next().unwrap_or(otherwise.into()),
    ];
    let blank = String::new;
    [first].into_iter().chain(fields.map(|it| [blank(), blank(), blank(), blank(), it])).collect()
}
