//! From ConfigMaps, as people fill them, to objects in the order they are applied.

mod keys;
#[cfg(test)]
mod tests;
mod tidy;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use trimtab_api::{
    Reason,
    driver::{DriverSpec, Installed, ManifestSelector, Manifests},
};
use trimtab_decision::text;
use wildmatch::WildMatch;

use self::tidy::tidy;
use super::hooks::Hook;
use crate::{Cause, config_map, hash, json::str_or_empty, object};

/// How much of what is left out a status has room for.
const SKIPPED_NAMED: usize = 100;
const SKIPPED_BYTES: usize = 400;

/// The groups in which a driver's objects are applied, in order. They are deleted in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Foundations,
    Configuration,
    /// These come after the accounts and the settings, which many of them use.
    PreHooks,
    /// A pod that starts before its CSIDriver exists can wait for an attachment for ever.
    Registration,
    Workloads,
    CustomResources,
    PostHooks,
}

impl Stage {
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "Namespace") | ("apiextensions.k8s.io", _) => Self::Foundations,
            ("storage.k8s.io", "CSIDriver") => Self::Registration,
            // A webhook that precedes its pods would refuse them.
            ("apps" | "batch" | "admissionregistration.k8s.io", _)
            | ("", "Pod" | "ReplicationController") => Self::Workloads,
            _ if object::is_built_in(group) => Self::Configuration,
            _ => Self::CustomResources,
        }
    }
}

/// One object as the user wrote it, checked and with its variables filled in.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// Its namespace is set even if the kind turns out to have none.
    pub object: Value,
    /// The digest of `object`, which tells one version of the manifest from another.
    pub digest: String,
    /// The kubeconfig Secret of the management cluster, or None for the host's own cluster.
    pub secret: Option<String>,
    /// Whether it waits quietly while its kind is not served.
    pub optional: bool,
    /// Whether an object that exists is left as it is.
    pub is_create_only: bool,
    pub hook: Option<Hook>,
    /// Its ConfigMap and key, as `name/key`.
    pub source: String,
    /// Its ConfigMap, key and document, as a message names them.
    pub origin: String,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        str_or_empty(&self.object["apiVersion"])
    }

    pub fn group(&self) -> &str {
        object::group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        str_or_empty(&self.object["kind"])
    }

    pub fn name(&self) -> &str {
        str_or_empty(&self.object["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        str_or_empty(&self.object["metadata"]["namespace"])
    }

    pub fn stage(&self) -> Stage {
        self.hook.map_or(Stage::of(self.group(), self.kind()), |hook| hook.stage)
    }

    /// Whether it is meant to run to an end, once for each version of its manifest.
    pub fn runs_once(&self) -> bool {
        match (self.group(), self.kind()) {
            ("batch", "Job") => true,
            ("", "Pod") => self.hook.is_some(),
            _ => false,
        }
    }

    /// Whether it is the manifest of the entry.
    pub fn describes(&self, entry: &Installed) -> bool {
        let place = &entry.object;
        let namespace =
            if place.namespace.is_empty() { self.namespace() } else { &place.namespace };
        let name = [&place.group, &entry.kind, namespace, &place.name];
        self.identity() == (place.kubeconfig_secret.as_deref(), name)
    }

    fn identity(&self) -> (Option<&str>, [&str; 4]) {
        (self.secret.as_deref(), [self.group(), self.kind(), self.namespace(), self.name()])
    }
}

/// The names of the ConfigMaps that hold a driver's manifests, for both clusters.
pub fn config_map_names(spec: &DriverSpec) -> impl Iterator<Item = &str> {
    let hosted = spec.control_plane.iter().flat_map(|hosted| &hosted.manifests);
    spec.manifests.iter().chain(hosted).map(|source| source.config_map.as_str())
}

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
        let is_lost = |entry: &&Installed| !self.objects.iter().any(|it| it.describes(entry));
        let mut sources = inventory.iter().filter(is_lost).filter_map(|it| it.source.as_ref());
        let Some(source) = sources.find(|source| self.other_keys.contains(source)) else {
            return Ok(());
        };
        let place = format!("ConfigMap {}", source.replacen('/', ", key ", 1));
        Err(invalid(&place, "it held manifests, and now holds none; mend it or take it out"))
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
            let is_patch = |objects: &Vec<_>| keys::may_be_patch(key) && self.has_any_of(objects);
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

    fn has_any_of(&self, objects: &[(String, Value)]) -> bool {
        objects.iter().any(|(_, new)| {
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

fn invalid(origin: &str, mistake: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::InvalidManifest, format!("{origin}: {mistake}"))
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
