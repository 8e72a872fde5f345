//! The objects beside the policies, which stand in for a cluster's.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use trimtab_api::{Reason, policy::Reference};
use trimtab_decision::Json;
use trimtab_plan::{Cause, json, policy::references};
use trimtab_policy::parts;

use super::{
    InputError, Labels,
    manifests::{Manifest, group_of},
};
use crate::connection::DEFAULT_HOST_NAMESPACE;

/// The label that the API server gives every namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// All the manifests but the Secrets.
pub struct Objects {
    manifests: Vec<Manifest>,
    /// The value of `-n`, which is where a manifest with no namespace goes.
    given_namespace: Option<String>,
}

impl Objects {
    /// Of two manifests for one object the later counts, as it would if they were applied in turn.
    pub fn new(manifests: Vec<Manifest>, given_namespace: Option<String>) -> Self {
        let mut latest = BTreeMap::new();
        for mut manifest in manifests {
            let (group, kind, name) =
                (manifest.group(), manifest.kind(), manifest.name().to_owned());
            if (group, kind) == ("", "Secret") {
                continue;
            }
            if (group, kind) == ("", "Namespace")
                && !name.is_empty()
                && labels_of(&manifest).is_ok()
            {
                manifest.object["metadata"]["labels"][NAME_LABEL] = name.into();
            }
            let namespace = manifest.namespace().or(given_namespace.as_deref()).unwrap_or_default();
            let identity = [manifest.group(), manifest.kind(), namespace, manifest.name()];
            latest.insert(identity.map(str::to_owned), manifest);
        }
        Self { manifests: latest.into_values().collect(), given_namespace }
    }

    /// The namespace of a rollout whose request names none.
    pub fn default_namespace(&self) -> &str {
        self.given_namespace.as_deref().unwrap_or("default")
    }

    /// The labels of the namespace `name`: those of its manifest, and then `more`.
    pub fn namespace_labels(&self, name: &str, more: &Labels) -> Result<Labels, String> {
        let manifest = self.of_kind("", "Namespace").find(|manifest| manifest.name() == name);
        let mut labels = manifest.map(labels_of).transpose()?.unwrap_or_default();
        labels.extend(more.clone());
        labels.insert(NAME_LABEL.into(), name.into());
        Ok(labels)
    }

    /// The bytes of the plugin `configmap:NAME/KEY`.
    pub fn plugin(&self, name: &str, key: &str) -> Result<Vec<u8>, String> {
        let home = self.given_namespace.as_deref().unwrap_or(DEFAULT_HOST_NAMESPACE);
        let named: Vec<_> = self.of_kind("", "ConfigMap").filter(|m| m.name() == name).collect();
        let Some(manifest) = named.iter().find(|m| m.namespace().is_none_or(|own| own == home))
        else {
            return Err(match named.first().and_then(|manifest| manifest.namespace()) {
                Some(other) => format!(
                    "the ConfigMap {name} is in {other}, and the host reads plugins from {home}; if yours runs in {other}, pass -n {other}"
                ),
                None => {
                    format!("the ConfigMap {name} is in none of the files; add it with --policy")
                }
            });
        };
        let whole = as_config_map(manifest)?;
        let names = parts::names(&whole, key);
        let mut found = Vec::new();
        for part in self.of_kind("", "ConfigMap") {
            let is_at_home = part.namespace().is_none_or(|own| own == home);
            if is_at_home && names.iter().any(|name| name == part.name()) {
                found.push(as_config_map(part)?);
            }
        }
        parts::join(&whole, key, &found).map_err(|why| format!("the ConfigMap {name} {why}"))
    }

    /// The objects that a reference means. Its variables must have been filled in.
    pub fn matching(&self, alias: &str, reference: &Reference) -> Result<Vec<Value>, InputError> {
        let group = group_of(&reference.api_version);
        self.refuse_near_misses(alias, reference).map_err(InputError::Mistake)?;
        let is_config_map = (group, reference.kind.as_str()) == ("", "ConfigMap");
        let of_kind: Vec<_> = self.of_kind(group, &reference.kind).collect();
        let is_namespaced = is_config_map || of_kind.iter().any(|m| m.namespace().is_some());
        // A selector with no namespace looks in all of them.
        if is_namespaced && reference.namespace.is_none() && reference.selector.is_none() {
            let message = format!(
                "cannot read the reference {alias:?}: a {} is namespaced, and the reference names no namespace",
                reference.kind
            );
            return Err(InputError::Stall(Cause::new(Reason::ReferenceUnreadable, message)));
        }

        let mut found = Vec::new();
        for manifest in of_kind {
            if !self.is_meant(manifest, reference).map_err(InputError::Mistake)? {
                continue;
            }
            if is_config_map {
                // A plugin must not be tested on `frozen: true`, where a cluster can only have "true".
                as_config_map(manifest).map_err(InputError::Mistake)?;
            }
            let mut object = manifest.object.clone();
            json::remove(&mut object, "/metadata/managedFields");
            if let Some(namespace) = &reference.namespace {
                object["metadata"]["namespace"] = namespace.as_str().into();
            }
            found.push(object);
        }
        Ok(found)
    }

    /// A slip in a kind, or in a manifest's name, must not read as an object that does not exist.
    fn refuse_near_misses(&self, alias: &str, reference: &Reference) -> Result<(), String> {
        let stem = |kind: &str| kind.to_lowercase().trim_end_matches('s').to_owned();
        let group = group_of(&reference.api_version);
        for manifest in
            self.manifests.iter().filter(|one| stem(one.kind()) == stem(&reference.kind))
        {
            let is_of_group = manifest.group() == group;
            // The core group is often called `core`, and a group is easily left out.
            let is_near_group =
                group == "core" || (group.is_empty() && !manifest.group().contains('.'));
            if (is_of_group && manifest.kind() != reference.kind) || (!is_of_group && is_near_group)
            {
                let Reference { api_version, kind, .. } = reference;
                return Err(manifest.blame(format!(
                    "it is of {}, and the reference {alias:?} asks for {api_version} {kind}; one of them is misspelt",
                    manifest.api_version()
                )));
            }
            let is_named = !manifest.name().is_empty()
                || manifest.object["metadata"]["generateName"].is_string();
            if is_of_group && !is_named {
                return Err(manifest.blame("it has no metadata.name"));
            }
        }
        Ok(())
    }

    fn is_meant(&self, manifest: &Manifest, reference: &Reference) -> Result<bool, String> {
        let is_chosen = match &reference.selector {
            Some(selector) => selector.matches(&labels_of(manifest)?),
            None => manifest.name() == reference.name,
        };
        if !is_chosen {
            return Ok(false);
        }
        let own = manifest.namespace().or(self.given_namespace.as_deref());
        match (own, reference.namespace.as_deref()) {
            (Some(own), Some(wanted)) if own != wanted => return Ok(false),
            // Either guess would be wrong for somebody, and one of them lifts a freeze.
            (None, Some(wanted)) if wanted != "default" => {
                return Err(manifest.blame(format!(
                    "it has no namespace, and a reference looks for it in {wanted}; write its namespace, or pass -n"
                )));
            }
            _ => {}
        }
        if manifest.api_version() != reference.api_version {
            return Err(manifest.blame(format!(
                "a reference reads it as {}, and only a cluster can convert it",
                reference.api_version
            )));
        }
        Ok(true)
    }

    fn of_kind(&self, group: &str, kind: &str) -> impl Iterator<Item = &Manifest> {
        self.manifests.iter().filter(move |one| one.group() == group && one.kind() == kind)
    }
}

/// What a plugin is shown of a reference for which the request has `given`. Null stands for no object.
pub fn show_given(
    alias: &str,
    reference: &Reference,
    given: Value,
) -> Result<Option<Json>, String> {
    let objects = match (given, &reference.selector) {
        (Value::Null, _) => Vec::new(),
        (Value::Array(list), Some(_)) if list.iter().all(Value::is_object) => list,
        (object @ Value::Object(_), None) => vec![object],
        (_, Some(_)) => {
            return Err(format!(
                "context.references.{alias} must be a list of objects, as that reference has a selector"
            ));
        }
        (_, None) => {
            return Err(format!(
                "context.references.{alias} must be an object, or null for one that does not exist"
            ));
        }
    };
    Ok(references::show(reference, objects))
}

fn labels_of(manifest: &Manifest) -> Result<Labels, String> {
    let labels = Json::from(manifest.object["metadata"]["labels"].clone()).parse::<Option<_>>();
    labels.map(Option::unwrap_or_default).map_err(|why| manifest.blame(format!("labels: {why}")))
}

fn as_config_map(manifest: &Manifest) -> Result<ConfigMap, String> {
    Json::from(manifest.object.clone()).parse().map_err(|why| manifest.blame(why))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::manifests::of_text, *};

    fn objects(documents: &[&str], namespace: Option<&str>) -> Objects {
        let documents = documents.iter().map(|rest| format!("{{apiVersion: v1, {rest}}}\n---\n"));
        Objects::new(of_text(&documents.collect::<String>()), namespace.map(Into::into))
    }

    fn named(kind: &str, namespace: &str) -> Reference {
        let (api_version, namespace) = ("v1".into(), Some(namespace.into()));
        Reference {
            api_version,
            kind: kind.into(),
            namespace,
            name: "f".into(),
            ..Default::default()
        }
    }

    fn mistake(found: Result<Vec<Value>, InputError>) -> String {
        let Err(InputError::Mistake(message)) = found else { panic!("{found:?}") };
        message
    }

    #[test]
    fn a_reference_gets_the_latest_manifest_in_its_own_namespace_and_never_a_secret() {
        let all = objects(
            &[
                "kind: ConfigMap, metadata: {name: f, namespace: a}, data: {v: old}",
                "kind: ConfigMap, metadata: {name: f, namespace: a}, data: {v: new}",
                "kind: ConfigMap, metadata: {name: f, namespace: b}, data: {v: other}",
                "kind: Secret, metadata: {name: f, namespace: a}",
            ],
            None,
        );
        let found = all.matching("x", &named("ConfigMap", "a")).unwrap();
        assert_eq!((found.len(), &found[0]["data"]["v"]), (1, &json!("new")));
        assert_eq!(all.matching("x", &named("ConfigMap", "c")), Ok(Vec::new()));
        assert_eq!(all.matching("x", &named("Secret", "a")), Ok(Vec::new()));
    }

    #[test]
    fn a_selector_chooses_by_labels() {
        let all = objects(
            &[
                "kind: Pod, metadata: {name: p, namespace: a, labels: {app: db}}",
                "kind: Pod, metadata: {name: q, namespace: a}",
            ],
            None,
        );
        let selector = serde_json::from_value(json!({"matchLabels": {"app": "db"}})).ok();
        let found = all.matching("x", &Reference { selector, ..named("Pod", "a") }).unwrap();
        assert_eq!((found.len(), &found[0]["metadata"]["name"]), (1, &json!("p")));
        let (selector, namespace) = (Some(Default::default()), None);
        let everywhere = Reference { selector, namespace, ..named("Pod", "b") };
        assert_eq!(all.matching("x", &everywhere).unwrap().len(), 2);
    }

    #[test]
    fn a_slip_in_a_kind_or_a_name_is_no_absence() {
        let (good, wanted) =
            ("kind: ConfigMap, metadata: {name: f, namespace: a}", named("ConfigMap", "a"));
        let in_core = Reference { api_version: "core/v1".into(), ..wanted.clone() };
        for (manifest, reference, words) in [
            (good, &named("configmaps", "a"), "misspelt"),
            (good, &in_core, "misspelt"),
            ("kind: Configmap, metadata: {name: f, namespace: a}", &wanted, "misspelt"),
            ("kind: ConfigMap, metdata: {name: f, namespace: a}", &wanted, "no metadata.name"),
        ] {
            let message = mistake(objects(&[manifest], None).matching("x", reference));
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn a_missing_namespace_is_never_guessed() {
        let (bare, reference) = (["kind: ConfigMap, metadata: {name: f}"], named("ConfigMap", "a"));
        assert!(mistake(objects(&bare, None).matching("x", &reference)).contains("pass -n"));
        let found = objects(&bare, Some("a")).matching("x", &reference).unwrap();
        assert_eq!(found[0]["metadata"]["namespace"], "a");
        assert_eq!(objects(&bare, Some("b")).matching("x", &reference), Ok(Vec::new()));

        let nowhere = Reference { namespace: None, ..reference };
        let found = objects(&bare, None).matching("x", &nowhere);
        assert!(matches!(found, Err(InputError::Stall(_))), "{found:?}");
    }

    #[test]
    fn a_config_map_that_no_cluster_could_hold_is_refused() {
        let unquoted = "kind: ConfigMap, metadata: {name: f, namespace: a}, data: {frozen: true}";
        let message = mistake(objects(&[unquoted], None).matching("x", &named("ConfigMap", "a")));
        assert!(message.starts_with("team.yaml: ConfigMap f: data.frozen: "), "{message}");
    }

    #[test]
    fn a_namespace_has_its_manifest_s_labels_then_the_flag_s_and_always_its_name() {
        let all = objects(&["kind: Namespace, metadata: {name: a, labels: {k: m, l: m}}"], None);
        let more = [("l".into(), "flag".into()), (NAME_LABEL.into(), "forged".into())].into();
        let labels = json!(all.namespace_labels("a", &more).unwrap());
        assert_eq!(labels, json!({"k": "m", "l": "flag", NAME_LABEL: "a"}));
        let labels = json!(all.namespace_labels("b", &Labels::new()).unwrap());
        assert_eq!(labels, json!({NAME_LABEL: "b"}));
    }

    #[test]
    fn a_plugin_comes_only_from_the_host_s_namespace() {
        let carrier =
            ["kind: ConfigMap, metadata: {name: c, namespace: ops}, binaryData: {k: AAE=}"];
        assert_eq!(objects(&carrier, Some("ops")).plugin("c", "k"), Ok(vec![0, 1]));
        assert!(objects(&carrier, None).plugin("c", "k").unwrap_err().ends_with("pass -n ops"));
        assert!(
            objects(&carrier, None).plugin("d", "k").unwrap_err().contains("none of the files")
        );
    }

    #[test]
    fn the_request_gives_an_object_a_list_or_null() {
        let one = named("Pod", "a");
        let many = Reference { selector: Some(Default::default()), ..one.clone() };
        assert_eq!(show_given("x", &one, Value::Null), Ok(None));
        assert_eq!(show_given("x", &many, Value::Null), Ok(Some(json!([]).into())));
        let shown = show_given("x", &one, json!({}));
        assert_eq!(shown, Ok(Some(json!({"apiVersion": "v1", "kind": "Pod"}).into())));
        assert!(show_given("x", &one, json!(false)).is_err());
        assert!(show_given("x", &many, json!({})).is_err());
    }
}
