//! From ConfigMaps, as people fill them, to objects in the order they are applied.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use trimtab_api::{
    Reason,
    driver::{DriverSpec, Installed, Manifests},
};
use trimtab_decision::document::{Document, DocumentError};

use super::tidy::tidy;
use crate::{Cause, config_map, json::str_or_empty, object};

/// The groups in which a driver's objects are applied, in order. They are deleted in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Foundations,
    Configuration,
    /// A pod that starts before its CSIDriver exists can wait for an attachment for ever.
    Registration,
    Workloads,
    CustomResources,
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
    /// The kubeconfig Secret of the management cluster, or None for the host's own cluster.
    pub secret: Option<String>,
    /// Whether it waits quietly while its kind is not served.
    pub optional: bool,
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
        Stage::of(self.group(), self.kind())
    }

    /// Whether it is the manifest of an entry whose kind is namespaced.
    pub fn describes(&self, entry: &Installed) -> bool {
        let place = &entry.object;
        let name = [&place.group, &entry.kind, &place.namespace, &place.name].map(String::as_str);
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

/// Every manifest, by cluster and then by stage. One bad document means that none is applied.
pub fn read<'a>(
    spec: &DriverSpec,
    find: impl Fn(&str) -> Option<&'a ConfigMap>,
) -> Result<Vec<Manifest>, Cause> {
    let mut variables = spec.variables.clone();
    let mut clusters: Vec<(&[Manifests], &str, Option<&String>)> =
        vec![(&spec.manifests, &spec.namespace, None)];
    if let Some(hosted) = &spec.control_plane {
        variables.insert("CONTROLPLANE_NAMESPACE".into(), hosted.namespace.clone());
        clusters.push((&hosted.manifests, &hosted.namespace, Some(&hosted.kubeconfig_secret)));
    }

    let mut all = Vec::new();
    for (sources, namespace, secret) in clusters {
        for Manifests { config_map: name, optional } in sources {
            let Some(config_map) = find(name) else {
                if *optional {
                    continue;
                }
                let message =
                    format!("the ConfigMap {name} does not exist in the host's namespace");
                return Err(Cause::new(Reason::ManifestsMissing, message));
            };
            for (origin, mut object) in objects_in(name, config_map)? {
                substitute(&mut object, &variables);
                tidy(&mut object, namespace).map_err(|mistake| invalid(&origin, mistake))?;
                let new = Manifest { object, secret: secret.cloned(), optional: *optional, origin };
                add_once(&mut all, new)?;
            }
        }
    }
    all.sort_by_key(|manifest| (manifest.secret.is_some(), manifest.stage()));
    Ok(all)
}

/// An object may be defined twice, if both definitions are the same.
fn add_once(all: &mut Vec<Manifest>, new: Manifest) -> Result<(), Cause> {
    match all.iter().find(|other| other.identity() == new.identity()) {
        None => all.push(new),
        Some(twin) if twin.object == new.object => {}
        Some(twin) => {
            let (kind, name) = (new.kind(), new.name());
            let mistake = format!("{kind} {name} is defined differently in {}", twin.origin);
            return Err(invalid(&new.origin, mistake));
        }
    }
    Ok(())
}

fn invalid(origin: &str, mistake: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::InvalidManifest, format!("{origin}: {mistake}"))
}

/// Whether the key is a file that `kubectl create configmap --from-file=FOLDER` picks up besides the
/// manifests.
fn is_stray(key: &str) -> bool {
    let key = key.to_lowercase();
    let stem = key.split('.').next().unwrap_or_default();
    let is_manifest = [".yaml", ".yml", ".json"].iter().any(|ending| key.ends_with(ending));
    stem == "kustomization"
        || key.ends_with(".md")
        || (["license", "notice", "readme"].contains(&stem) && !is_manifest)
}

/// Each object with its origin. The items of a `List` count as objects.
fn objects_in(name: &str, config_map: &ConfigMap) -> Result<Vec<(String, Value)>, Cause> {
    let mut objects = Vec::new();
    for (key, bytes) in config_map::entries(config_map).filter(|(key, _)| !is_stray(key)) {
        let place = format!("ConfigMap {name}, key {key}");
        let documents = match Document::decode(bytes) {
            Err(DocumentError::Empty) => continue,
            other => other.map_err(|error| invalid(&place, error))?.split(),
        };
        for (number, document) in (1..).zip(documents) {
            let origin = format!("{place}, document {number}");
            let mut pending: Vec<Value> =
                vec![document.parse_as_kubectl().map_err(|error| invalid(&origin, error))?];
            while let Some(mut object) = pending.pop() {
                if str_or_empty(&object["kind"]).ends_with("List")
                    && object["metadata"]["name"].is_null()
                {
                    if let Value::Array(items) = object["items"].take() {
                        pending.extend(items.into_iter().rev());
                    }
                } else if !object.is_null()
                    && !str_or_empty(&object["apiVersion"]).starts_with("kustomize.config.k8s.io/")
                {
                    objects.push((origin.clone(), object));
                }
            }
        }
    }
    Ok(objects)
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

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn read_keys(data: Value, variables: Value) -> Result<Vec<Manifest>, String> {
        let config_map: ConfigMap = from_value(json!({"data": data})).unwrap();
        let spec =
            from_value(json!({"manifests": [{"configMap": "m"}], "variables": variables})).unwrap();
        read(&spec, |_| Some(&config_map)).map_err(|cause| cause.message)
    }

    fn document(api_version: &str, kind: &str) -> String {
        format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: a\n")
    }

    #[test]
    fn files_as_people_keep_them_are_read_and_ordered() {
        let many = format!(
            "# a comment\n---\n{}--- # another\n\n---\n{}...\n---\nnull\n",
            document("a.test/v1", "Thing"),
            document("apps/v1", "DaemonSet")
        );
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}]});
        let data = json!({
            "a.yaml": format!("\u{feff}{}", many.replace('\n', "\r\n")),
            "b": document("storage.k8s.io/v1", "CSIDriver") + "mode: 0644\nflag: yes\n",
            "c.json": list.to_string(),
            "license.yaml": document("v1", "ServiceAccount"),
            "empty.yaml": "",
            "kustomization.yaml": "resources: [a.yaml]",
            "LICENSE": "Copyright: all: rights",
        });
        let all = read_keys(data, json!({})).unwrap();
        assert_eq!(
            all.iter().map(Manifest::kind).collect::<Vec<_>>(),
            ["Namespace", "ServiceAccount", "CSIDriver", "DaemonSet", "Thing"]
        );
        assert_eq!(
            (&all[2].object["mode"], &all[2].object["flag"], all[3].namespace()),
            (&json!(420), &json!(true), "kube-system")
        );
    }

    #[test]
    fn variables_fill_declared_names_in_string_values_and_nothing_else() {
        let text = document("v1", "ConfigMap") + "data:\n  ${A}: 'x${A}y ${B} ${HOME} $A ${'\n";
        let all =
            read_keys(json!({"k": text}), json!({"A": "\"\nkind: Secret", "B": "${A}"})).unwrap();
        assert_eq!(
            (all[0].kind(), &all[0].object["data"]),
            ("ConfigMap", &json!({"${A}": "x\"\nkind: Secrety ${A} ${HOME} $A ${"}))
        );
    }

    #[test]
    fn a_mistake_names_its_config_map_key_and_document() {
        for (second, words) in [
            ("a: [\n".into(), "line 6"),
            ("kind: Pod\n".into(), "no apiVersion"),
            ("just text\n".into(), "not a Kubernetes object"),
            (document("../v1", "Pod"), "not a legal apiVersion"),
            (
                document("v1", "Pod") + "spec: {}\n",
                "defined differently in ConfigMap m, key k, document 1",
            ),
        ] {
            let error = read_keys(
                json!({"k": format!("{}---\n{second}", document("v1", "Pod"))}),
                json!({}),
            )
            .unwrap_err();
            assert!(
                error.starts_with("ConfigMap m, key k, document 2: ") && error.contains(words),
                "{error}"
            );
        }
    }
}
