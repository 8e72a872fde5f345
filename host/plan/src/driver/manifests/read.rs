//! Reads a driver's ConfigMaps: what is selected, what is left out, and what is defined twice.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use trimtab_api::{
    Reason,
    driver::{DriverSpec, Installed, ManifestSelector, Manifests},
};
use trimtab_decision::text;
use wildmatch::WildMatch;

use super::{Manifest, invalid, keys, tidy::tidy};
use crate::{Cause, config_map, driver::hooks::Hook, hash, json::str_or_empty};

/// How much of what is left out a status has room for.
const SKIPPED_NAMED: usize = 100;
const SKIPPED_BYTES: usize = 400;

/// What a driver's ConfigMaps hold.
#[derive(Clone, Debug, Default)]
pub struct ReadManifests {
    /// By cluster, and then by stage.
    pub objects: Vec<Manifest>,
    /// Each key and object that is left out, with the reason.
    pub skipped: Vec<String>,
    /// The keys that hold no manifests, as [`Manifest::source`] would name them.
    other_keys: Vec<String>,
}

/// One ConfigMap among a driver's manifests, and where its objects go.
struct Source<'a> {
    settings: &'a Manifests,
    namespace: &'a str,
    secret: Option<&'a String>,
    variables: &'a BTreeMap<String, String>,
}

/// Reads every manifest. One bad document means that none is applied.
pub fn read<'a>(
    spec: &DriverSpec,
    find: impl Fn(&str) -> Option<&'a ConfigMap>,
) -> Result<ReadManifests, Cause> {
    let mut variables = spec.variables.clone();
    let mut clusters: Vec<(&[Manifests], &str, Option<&String>)> =
        vec![(&spec.manifests, &spec.namespace, None)];
    if let Some(hosted) = &spec.control_plane {
        variables.insert("CONTROLPLANE_NAMESPACE".into(), hosted.namespace.clone());
        clusters.push((&hosted.manifests, &hosted.namespace, Some(&hosted.kubeconfig_secret)));
    }

    let mut all = ReadManifests::default();
    for (sources, namespace, secret) in clusters {
        for settings in sources {
            let (name, variables) = (&settings.config_map, &variables);
            if let Some(config_map) = find(name) {
                all.add_config_map(&Source { settings, namespace, secret, variables }, config_map)?;
            } else if !settings.optional {
                let message =
                    format!("the ConfigMap {name} does not exist in the host's namespace");
                return Err(Cause::new(Reason::ManifestsMissing, message));
            }
        }
    }
    all.objects.sort_by_key(|manifest| {
        // Of two hooks with one weight, the Job may need the other.
        let among_hooks = manifest.hook.map(|hook| (hook.weight, manifest.runs_once()));
        (manifest.secret.is_some(), manifest.stage(), among_hooks)
    });
    if all.skipped.len() > SKIPPED_NAMED {
        let more = all.skipped.split_off(SKIPPED_NAMED).len();
        all.skipped.push(format!("and {more} more"));
    }
    Ok(all)
}

impl ReadManifests {
    /// Refuses a key that objects of the inventory came from, and that holds no manifests now. A failed
    /// download leaves such a file, and to ignore it would delete them.
    pub fn check_against(&self, inventory: &[Installed]) -> Result<(), Cause> {
        let lost_source = |entry: &Installed| {
            let source = entry.source.clone().filter(|source| self.other_keys.contains(source))?;
            if self.objects.iter().any(|it| it.describes(entry)) { None } else { Some(source) }
        };
        let Some(source) = inventory.iter().find_map(lost_source) else { return Ok(()) };
        let place = format!("ConfigMap {}", source.replacen('/', ", key ", 1));
        Err(invalid(&place, "it had manifests, and now has none; fix it or remove it"))
    }

    fn add_config_map(&mut self, source: &Source, config_map: &ConfigMap) -> Result<(), Cause> {
        let name = &source.settings.config_map;
        let patches = keys::kustomize_patches(config_map);
        let mut entries: Vec<_> = config_map::entries(config_map).collect();
        // A patch is known by the object that it patches, so that has to be read first.
        entries.sort_by_key(|(key, _)| keys::may_be_patch(key));
        for (key, bytes) in entries {
            let place = format!("ConfigMap {name}, key {key}");
            if source.settings.exclude.iter().any(|it| selects(it, key, None)) {
                self.skip(&place, "it is excluded");
                continue;
            }
            let objects = keys::objects_in(key, &place, bytes);
            let is_patch = |objects: &Vec<_>| keys::may_be_patch(key) && self.has_all_of(objects);
            let objects = if patches.contains(key) { None } else { objects? };
            let Some(objects) = objects.filter(|objects| !is_patch(objects)) else {
                self.skip(&place, "it holds no manifests");
                self.other_keys.push(format!("{name}/{key}"));
                continue;
            };
            for (origin, object) in objects {
                self.add_object(source, key, origin, object)?;
            }
        }
        Ok(())
    }

    fn has_all_of(&self, objects: &[(String, Value)]) -> bool {
        !objects.is_empty()
            && objects.iter().all(|(_, new)| {
                let mut known = self.objects.iter();
                known.any(|it| new["kind"] == it.kind() && new["metadata"]["name"] == it.name())
            })
    }

    fn add_object(
        &mut self,
        source: &Source,
        key: &str,
        origin: String,
        mut object: Value,
    ) -> Result<(), Cause> {
        let Manifests { config_map, optional, exclude, create_only } = source.settings;
        substitute(&mut object, source.variables);
        let is_selected =
            |by: &[ManifestSelector]| by.iter().any(|it| selects(it, key, Some(&object)));
        let is_create_only = is_selected(create_only);
        let hook =
            if is_selected(exclude) { Err("it is excluded".into()) } else { Hook::of(&object) };
        let hook = match hook {
            Ok(hook) => hook,
            Err(why) => {
                let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(str_or_empty);
                self.skip(&format!("{kind} {name} in ConfigMap {config_map}, key {key}"), &why);
                return Ok(());
            }
        };
        tidy(&mut object, source.namespace).map_err(|mistake| invalid(&origin, mistake))?;
        self.add_once(Manifest {
            digest: hash::short(&object.to_string(), 16),
            object,
            secret: source.secret.cloned(),
            optional: *optional,
            is_create_only,
            hook,
            source: format!("{config_map}/{key}"),
            origin,
        })
    }

    /// An object may be defined twice, if both definitions are the same. A chart may also repeat an
    /// account or a role as a hook, only to have it early.
    fn add_once(&mut self, new: Manifest) -> Result<(), Cause> {
        match self.objects.iter_mut().find(|other| other.identity() == new.identity()) {
            None => self.objects.push(new),
            Some(twin) if twin.object == new.object => {}
            Some(_) if new.hook.is_some() && !new.runs_once() => {}
            Some(twin) if twin.hook.is_some() && !twin.runs_once() => *twin = new,
            Some(twin) => {
                let (kind, name) = (new.kind(), new.name());
                let mistake = format!("{kind} {name} is defined differently in {}", twin.origin);
                return Err(invalid(&new.origin, mistake));
            }
        }
        Ok(())
    }

    fn skip(&mut self, what: &str, why: &str) {
        let line = format!("{what}: {why}");
        self.skipped.push(text::cut(&text::printable(&line), SKIPPED_BYTES).into_owned());
    }
}

/// Whether `selector` takes in an object of this key or, with None, the whole key.
fn selects(selector: &ManifestSelector, key: &str, object: Option<&Value>) -> bool {
    let fits = |pattern: &Option<String>, text: Option<&str>| match pattern {
        Some(pattern) => {
            text.is_some_and(|text| WildMatch::new_case_insensitive(pattern).matches(text))
        }
        None => true,
    };
    fits(&selector.key, Some(key))
        && fits(&selector.kind, object.and_then(|object| object["kind"].as_str()))
        && fits(&selector.name, object.and_then(|object| object["metadata"]["name"].as_str()))
}

/// Fills in each `${NAME}`. It does so after parsing and in one pass, so a value can add no structure
/// and name no other variable.
fn substitute(value: &mut Value, variables: &BTreeMap<String, String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| substitute(item, variables)),
        Value::Object(fields) => fields.values_mut().for_each(|field| substitute(field, variables)),
        Value::String(text) if text.contains("${") => {
            let mut pieces = text.split("${");
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                if let Some((name, rest)) = piece.split_once('}')
                    && let Some(value) = variables.get(name)
                {
                    filled.extend([value.as_str(), rest]);
                } else {
                    filled.extend(["${", piece]);
                }
            }
            *text = filled;
        }
        _ => {}
    }
}
