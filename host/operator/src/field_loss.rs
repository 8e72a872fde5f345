//! Reads a CRD's objects for the values that a rewrite would erase.

use kube::Client;
use trimtab_plan::{
    Cause, metadata,
    migration::{
        definition::Definition,
        field_loss::{FieldsAtRisk, LossCheck},
    },
};
use trimtab_runtime::discovery::Served;

/// Lists every object through each version that `check` asks for, which is mostly none.
pub async fn survey(
    client: &Client,
    definition: &Definition,
    check: &LossCheck<'_>,
) -> Result<FieldsAtRisk, Cause> {
    let mut found = check.unseen();
    for version in check.versions_to_read() {
        let resource = definition.resource_in(version);
        let served = Served { resource, namespaced: false, verbs: Vec::new(), has_status: false };
        served
            .for_each_object(client, None, |object| {
                check.inspect(version, &object.data, &metadata::path(&object.metadata), &mut found);
            })
            .await?;
    }
    Ok(found)
}
