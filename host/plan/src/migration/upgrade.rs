//! Whether a CRD can be upgraded to a new manifest, and what has to be migrated first.

use std::collections::BTreeSet;

use kube_core::{ObjectMeta, ResourceExt};
use serde::Serialize;
use serde_json::Value;

use super::definition::{self, Definition};
use crate::{
    Effect,
    effect::{Change, Target, UnknownFields, Version},
    json::{items, str_or_empty},
};

/// What stands between a CRD and its new manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum UpgradeVerdict {
    /// The cluster does not have the CRD yet.
    New,
    Applies,
    /// It applies once a migration has run.
    MigrateFirst,
    /// It drops the present storage version, so no migration can help yet.
    UpgradeInSteps,
    /// The API server refuses it for another reason.
    Refused,
    /// Something that had to be read could not be.
    Unknown,
}

impl UpgradeVerdict {
    pub fn is_obstacle(self) -> bool {
        !matches!(self, Self::New | Self::Applies)
    }
}

/// The versions that `live` has and `next` has not.
pub fn dropped_versions<'a>(live: &'a Definition, next: &Definition) -> Vec<&'a str> {
    live.version_names().filter(|name| !next.has_version(name)).collect()
}

/// Why `next` cannot replace `live` while etcd may hold objects in a version that it drops.
pub fn stored_obstacle(live: &Definition, next: &Definition) -> Option<(UpgradeVerdict, String)> {
    let (name, storage) = (live.0.name_any(), live.storage_version());
    if !next.has_version(storage) {
        let step = match live.version_names().find(|version| next.has_version(version)) {
            Some(common) => format!("make {common} the storage version"),
            None => "install a release that has both it and a version of the new CRD, and stores the latter".into(),
        };
        let advice = format!(
            "it drops {storage}, the storage version; first {step}, then run `trimtab migrate {name}`"
        );
        return Some((UpgradeVerdict::UpgradeInSteps, advice));
    }
    let mut dropped = live.stored_versions();
    dropped.retain(|version| !next.has_version(version));
    if dropped.is_empty() {
        return None;
    }
    let dropped = dropped.join(", ");
    let advice = format!(
        "it drops {dropped}, which objects may be stored in; first run `trimtab migrate {name}`"
    );
    Some((UpgradeVerdict::MigrateFirst, advice))
}

/// Why `next` would break this object, although the API server takes it: no server-side apply works on
/// an object whose `managedFields` name a version that is gone.
pub fn manager_obstacle(
    live: &Definition,
    dropped: &[&str],
    object: &ObjectMeta,
) -> Option<(UpgradeVerdict, String)> {
    object.managed_fields.iter().flatten().find_map(|entry| {
        let version = entry.api_version.as_deref()?.rsplit('/').next()?;
        if !dropped.contains(&version) {
            return None;
        }
        let (manager, name) = (entry.manager.as_deref().unwrap_or_default(), live.0.name_any());
        let object = crate::metadata::path(object);
        let advice = format!(
            "it drops {version}, in which {manager} last wrote {object}, so that could no longer be applied; \
             move such clients to a newer version, then run `trimtab migrate {name}`"
        );
        Some((UpgradeVerdict::MigrateFirst, advice))
    })
}

/// Whether both are in one group and want one name, so that the later would never be served.
pub fn names_clash(a: &Definition, b: &Definition) -> bool {
    let names = |crd: &Definition| {
        let names = &crd.0.data["spec"]["names"];
        let kind = str_or_empty(&names["kind"]);
        let others = items(&names["shortNames"]).chain([&names["plural"], &names["singular"]]);
        others
            .filter_map(Value::as_str)
            .chain([kind])
            .map(str::to_lowercase)
            .collect::<BTreeSet<_>>()
    };
    a.0.name_any() != b.0.name_any()
        && a.0.data["spec"]["group"] == b.0.data["spec"]["group"]
        && !names(a).is_disjoint(&names(b))
}

/// The write whose dry run tells what else the API server has against `next`, which is `manifest` parsed.
/// It keeps the stored
/// versions, or their loss would be the only complaint.
pub fn trial(live: Option<&Definition>, next: &Definition, manifest: &Value) -> Effect {
    let target = Target::new(&definition::resource(), None, &next.0.name_any());
    let (mut object, unknown_fields) = (manifest.clone(), UnknownFields::Refuse);
    for exported in ["/status", "/metadata/uid", "/metadata/resourceVersion", "/metadata/namespace"]
    {
        crate::json::remove(&mut object, exported);
    }
    let Some(live) = live else {
        return Effect::new(target, Change::Create { object, unknown_fields });
    };
    if let Some(Value::Array(versions)) = object.pointer_mut("/spec/versions") {
        for version in items(&live.0.data["spec"]["versions"]) {
            let name = str_or_empty(&version["name"]);
            if live.stored_versions().contains(&name) && !next.has_version(name) {
                let mut kept = version.clone();
                kept["storage"] = false.into();
                versions.push(kept);
            }
        }
    }
    let version = Version::of(&live.0.metadata);
    Effect::new(target, Change::Replace { object, version, unknown_fields })
}
