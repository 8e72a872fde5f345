//! One try at rewriting one object: the reads that make it safe, and then the patch.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trimtab_plan::{
    Cause,
    json::{is_cut, str_or_empty},
    migration::{
        definition::Definition,
        field_loss::{FieldsAtRisk, LossCheck},
        managed_fields,
        renames::{Finding, RenameSearch},
    },
};

use super::objects::{Metadata, Objects, RequestError};

const APPLY: &str = "application/apply-patch+yaml";
const JSON_PATCH: &str = "application/json-patch+json";
/// What the API server says, with a 500, of an object that does not fit its schema in some version.
const UNFIT: [&str; 2] = ["failed to create typed", "not declared in schema"];

/// How the objects of one resource are rewritten.
pub struct Rewrite<'a> {
    pub objects: Objects,
    /// None for a built-in resource, whose server copes with versions that are gone.
    pub definition: Option<&'a Definition>,
    /// It finds nothing if field loss is allowed.
    pub loss_check: LossCheck<'a>,
}

/// What came of a try that the API server did not refuse.
pub enum Tried {
    /// The patch went through, and this is the object now.
    Written(Metadata),
    /// The object changed between two reads.
    Outdated,
    /// Nothing was written, because the object holds fields that would be erased.
    WouldLose(Cause),
    /// Nothing was written, because a part of its `managedFields` was cut off.
    NestedTooDeeply,
}

impl Rewrite<'_> {
    /// `object` becomes the version that was patched. If `is_pinned`, the patch fails on any other,
    /// which a patch that rests on what was read always does.
    pub async fn once(
        &self,
        object: &mut Metadata,
        is_pinned: bool,
    ) -> Result<Tried, RequestError> {
        let versions = self.loss_check.versions_to_read();
        let mut found = FieldsAtRisk::default();
        for (position, version) in versions.iter().enumerate() {
            let whole = self.objects.through(version).get_whole(object).await?;
            if position > 0 && whole["metadata"]["resourceVersion"] != object.resource_version {
                return Ok(Tried::Outdated);
            }
            object.refresh(&whole);
            self.loss_check.inspect(version, &whole, &object.path(), &mut found);
        }
        if let Some(cause) = found.refusal() {
            return Ok(Tried::WouldLose(cause));
        }

        if self.may_have_renamed_fields(object) {
            self.follow_renames(object).await?;
        }
        let mut patch = json!({});
        let mending = self.mending(object);
        if is_pinned || mending.is_some() || !versions.is_empty() {
            patch["metadata"]["resourceVersion"] = object.resource_version.as_str().into();
        }
        if let Some(entries) = mending {
            if entries.iter().any(is_cut) {
                return Ok(Tried::NestedTooDeeply);
            }
            patch["metadata"]["managedFields"] = entries.into();
        }
        Ok(Tried::Written(self.objects.patch(object, &patch).await?))
    }

    /// The `managedFields` that the object should have, or None if it has them.
    pub fn mending(&self, object: &Metadata) -> Option<Vec<Value>> {
        let definition = self.definition?;
        let storage = definition.resource_in(definition.storage_version());
        managed_fields::relabel(&object.managed_fields, &storage.api_version)
    }

    /// Once a version that an entry names is gone, nothing can tell what its fields became.
    fn may_have_renamed_fields(&self, object: &Metadata) -> bool {
        let Some(definition) = self.definition else { return false };
        definition.has_conversion_webhook()
            && definition.serves(definition.storage_version())
            && object.managed_fields.iter().all(|entry| definition.has_version(version_of(entry)))
            && self.mending(object).is_some()
    }

    /// Gives the fields in each of the object's entries their new names.
    async fn follow_renames(&self, object: &mut Metadata) -> Result<(), RequestError> {
        let whole = self.objects.get_whole(object).await?;
        object.refresh(&whole);
        if is_cut(&whole) {
            return Ok(());
        }
        // If the object changes meanwhile, the patch fails and all this is done again.
        let mut old_views = Vec::new();
        for version in BTreeSet::from_iter(object.managed_fields.iter().map(version_of)) {
            if self
                .definition
                .is_some_and(|it| it.serves(version) && it.storage_version() != version)
            {
                old_views.push(self.objects.through(version).get_whole(object).await?);
            }
        }
        let mut entries = object.managed_fields.clone();
        for subresource in ["", "status"] {
            let Some(mut search) = RenameSearch::new(&whole, &old_views, subresource) else {
                continue;
            };
            let dry_run = async |type_, patch: &Value| {
                self.objects.dry_run(object, subresource, type_, patch).await
            };
            let Some(reply) = unless_rejected(dry_run(APPLY, &search.whole_apply()).await)? else {
                continue;
            };
            search.begin(&reply);
            while let Some(removal) = search.next_removal() {
                let mut finding = Finding::Nothing;
                if let Some(reply) = unless_rejected(dry_run(JSON_PATCH, &removal).await)? {
                    finding = Finding::Removed(reply);
                } else if let Some(apply) = search.conflicting_apply()
                    // The webhook may well refuse a value that was made up.
                    && let Err(RequestError::Refused { status, .. }) = dry_run(APPLY, &apply).await
                    && status.code == 409
                {
                    finding = Finding::Conflict(status.message);
                }
                search.record(&finding);
            }
            search.finish(&mut entries);
        }
        object.managed_fields = entries;
        Ok(())
    }
}

fn version_of(entry: &Value) -> &str {
    str_or_empty(&entry["apiVersion"]).rsplit('/').next().unwrap_or_default()
}

/// None if the API server will never take this dry run. Any other failure may pass.
fn unless_rejected(reply: Result<Value, RequestError>) -> Result<Option<Value>, RequestError> {
    match reply {
        Err(RequestError::Refused { status, .. })
            if matches!(status.code, 400 | 403 | 422)
                || UNFIT.iter().any(|words| status.message.contains(words)) =>
        {
            Ok(None)
        }
        reply => reply.map(Some),
    }
}
