//! The driver and its ConfigMaps as they would be with the files that were given.

use std::{collections::BTreeMap, fs, path::Path};

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use trimtab_api::{StorageDriver, driver::DriverSpec};
use trimtab_decision::document::{Document, DocumentError};
use trimtab_plan::driver::manifests::config_map_names;

use super::DiffArgs;
use crate::{
    failure::Failure,
    input,
    policy_files::manifests::{self, Manifest},
};

/// The ConfigMaps that would be replaced, by name. A StorageDriver in the files replaces `driver`'s spec.
pub fn read(
    args: &DiffArgs,
    driver: &mut StorageDriver,
) -> Result<BTreeMap<String, ConfigMap>, Failure> {
    let (mut keys, mut replaced) = (BTreeMap::new(), BTreeMap::new());
    for path in &args.filename {
        if path.is_dir() {
            keys.extend(files_in(path).map_err(DocumentError::from).map_err(input::blame(path))?);
            continue;
        }
        let file = input::text(path)?;
        let Some(objects) = own_objects(path, &file, &driver.spec) else {
            let name =
                path.file_name().filter(|name| *name != "-").unwrap_or("stdin.yaml".as_ref());
            keys.insert(name.to_string_lossy().into_owned(), ByteString(file.text().into()));
            continue;
        };
        for found in objects {
            let bad = |error| Failure::bad_input(found.blame(error));
            if found.kind() == "ConfigMap" {
                let config_map = serde_json::from_value(found.object.clone()).map_err(bad)?;
                replaced.insert(found.name().to_owned(), config_map);
            } else if found.name() == args.name {
                driver.spec = serde_json::from_value(found.object["spec"].clone()).map_err(bad)?;
            }
        }
    }
    if !keys.is_empty() {
        let config_map = ConfigMap { binary_data: Some(keys), ..ConfigMap::default() };
        replaced.insert(replaced_name(args, &driver.spec)?, config_map);
    }
    Ok(replaced)
}

/// The keys that `kubectl create configmap --from-file` makes of a folder.
fn files_in(folder: &Path) -> std::io::Result<BTreeMap<String, ByteString>> {
    let mut keys = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            let name = entry.file_name().to_string_lossy().into_owned();
            keys.insert(name, ByteString(fs::read(entry.path())?));
        }
    }
    if keys.is_empty() {
        return Err(std::io::Error::other("there is no file directly in it"));
    }
    Ok(keys)
}

/// The objects in a file that holds StorageDrivers or the driver's ConfigMaps, and not its manifests.
fn own_objects(path: &Path, file: &Document, spec: &DriverSpec) -> Option<Vec<Manifest>> {
    let mut objects = manifests::parse(path, file, false).ok()?;
    let has_driver = objects.iter().any(|found| found.kind() == "StorageDriver");
    let is_source = |found: &Manifest| {
        found.kind() == "ConfigMap"
            && (has_driver || config_map_names(spec).any(|it| it == found.name()))
    };
    if !has_driver && !objects.iter().all(is_source) {
        return None;
    }
    objects.retain(|found| is_source(found) || found.kind() == "StorageDriver");
    Some(objects)
}

fn replaced_name(args: &DiffArgs, spec: &DriverSpec) -> Result<String, Failure> {
    let mut names: Vec<_> = config_map_names(spec).collect();
    let all = names.join(", ");
    match &args.config_map {
        Some(wanted) => names.retain(|name| name == wanted),
        None if names.len() > 1 => {
            names.retain(|name| {
                !spec.manifests.iter().any(|it| it.optional && it.config_map == *name)
            });
        }
        None => {}
    }
    match names.as_slice() {
        [only] => Ok((*only).to_owned()),
        _ => Err(Failure::bad_input(format!(
            "say with --config-map which of the driver's ConfigMaps the files replace: {all}"
        ))),
    }
}
