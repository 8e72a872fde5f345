//! Takes from an object what binds it to one cluster, and hides from plugins what is secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube_core::ObjectMeta;
use serde_json::{Value, json};
use trimtab_api::rollout::CLAIM;

use super::{DORMANT, OWNER, UNSTASHED, inventory::Identity, source::Collected};
use crate::{
    json::{items, remove, str_or_empty},
    metadata::LAST_APPLIED,
};

/// Annotations that mean something only in the cluster where they were set.
const LOCAL_ANNOTATIONS: [&str; 14] = [
    LAST_APPLIED,
    CLAIM,
    DORMANT,
    UNSTASHED,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/last-change-trigger-time",
    "kubernetes.io/service-account.uid",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "pv.kubernetes.io/migrated-to",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
];
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// The object as another cluster could take it.
pub fn strip(Collected { identity, object: source, .. }: &Collected) -> Value {
    let mut labels = source.metadata.labels.clone().unwrap_or_default();
    let mut annotations = source.metadata.annotations.clone().unwrap_or_default();
    let is_held = annotations.contains_key(CLAIM);
    labels.retain(|key, _| key != OWNER && !JOB_UID_LABELS.contains(&key.as_str()));
    annotations.retain(|key, _| !LOCAL_ANNOTATIONS.contains(&key.as_str()));
    let mut object = json!(**source);
    object["metadata"] = json!({
        "name": identity.name,
        "namespace": identity.namespace,
        "labels": labels,
        "annotations": annotations,
    });

    let mut local = vec!["/status"];
    match identity.qualified_kind().as_str() {
        "Service" => strip_service(&mut object, &json!(source.metadata.managed_fields)),
        "PersistentVolumeClaim" => local.extend([
            "/spec/volumeName",
            "/spec/dataSource",
            "/spec/dataSourceRef",
            "/spec/selector",
        ]),
        "Secret" if object["type"] == "kubernetes.io/service-account-token" => local.push("/data"),
        "ServiceAccount" => {
            let is_generated = |name: &str| {
                ["token", "dockercfg"]
                    .iter()
                    .any(|kind| name.starts_with(&format!("{}-{kind}-", identity.name)))
            };
            for list in ["/secrets", "/imagePullSecrets"] {
                retain(&mut object, list, |secret| !is_generated(str_or_empty(&secret["name"])));
            }
        }
        "Job.batch" if object["spec"]["manualSelector"] != true => local.extend([
            "/spec/selector",
            "/spec/template/metadata/labels/controller-uid",
            "/spec/template/metadata/labels/batch.kubernetes.io~1controller-uid",
        ]),
        // The partition is a rollout's hold, and no rollout would lift it on the standby.
        "StatefulSet.apps" if is_held => local.push("/spec/updateStrategy/rollingUpdate/partition"),
        "Pod" => {
            local.extend([
                "/spec/nodeName",
                "/spec/priority",
                "/spec/preemptionPolicy",
                "/spec/overhead",
                "/spec/ephemeralContainers",
            ]);
            let is_own =
                |volume: &Value| !str_or_empty(&volume["name"]).starts_with("kube-api-access-");
            retain(&mut object, "/spec/volumes", is_own);
            for list in ["/spec/containers", "/spec/initContainers"] {
                let containers =
                    object.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
                containers.for_each(|container| retain(container, "/volumeMounts", is_own));
            }
        }
        _ => {}
    }
    for path in local {
        remove(&mut object, path);
    }
    object
}

/// `object` as a replacement for the one with the metadata `live`, keeping what is that cluster's own.
pub fn replacing(object: &Value, live: &ObjectMeta) -> Value {
    let mut object = object.clone();
    let metadata = &mut object["metadata"];
    let local = live.annotations.iter().flatten().filter(|(key, _)| {
        LOCAL_ANNOTATIONS.contains(&key.as_str()) && ![DORMANT, UNSTASHED].contains(&key.as_str())
    });
    for (key, value) in local {
        metadata["annotations"][key] = value.as_str().into();
    }
    metadata["finalizers"] = json!(live.finalizers);
    object
}

/// Whether [`replacing`] or a sync reads this annotation of an object on the standby.
pub fn is_local(annotation: &str) -> bool {
    LOCAL_ANNOTATIONS.contains(&annotation)
}

fn retain(object: &mut Value, list: &str, keep: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(items)) = object.pointer_mut(list) {
        items.retain(keep);
    }
}

/// A node port that someone chose has a field manager; one that Kubernetes allocated has none.
fn strip_service(service: &mut Value, managed_fields: &Value) {
    let specs = || items(managed_fields).map(|entry| &entry["fieldsV1"]["f:spec"]);
    for port in
        service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten()
    {
        let key = format!("k:{}", json!({"port": port["port"], "protocol": port["protocol"]}));
        if specs().all(|spec| spec["f:ports"][&key]["f:nodePort"].is_null()) {
            remove(port, "/nodePort");
        }
    }
    if specs().all(|spec| spec["f:healthCheckNodePort"].is_null()) {
        remove(service, "/spec/healthCheckNodePort");
    }
    if service["spec"]["clusterIP"] != "None" {
        remove(service, "/spec/clusterIP");
    }
    for path in ["/spec/clusterIPs", "/spec/ipFamilies", "/spec/loadBalancerIP"] {
        remove(service, path);
    }
}

pub fn holds_values(identity: &Identity) -> bool {
    identity.is("", "Secret") || identity.is("", "ConfigMap")
}

/// Each value of a Secret or ConfigMap, as it is stored and as it reads. A very short one is left
/// out, because it would be found in any text and says nothing.
fn values(identity: &Identity, object: &Value) -> Vec<String> {
    if !holds_values(identity) {
        return Vec::new();
    }
    let maps = ["data", "binaryData"].map(|key| object[key].as_object());
    let stored = maps.into_iter().flatten().flat_map(|map| map.values()).map(str_or_empty);
    let decoded = stored
        .clone()
        .filter_map(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    stored.map(String::from).chain(decoded).filter(|value| value.len() >= 4).collect()
}

/// What a plugin may see: the keys of a Secret or ConfigMap, and none of its values.
pub fn redact(identity: &Identity, object: &Value) -> Value {
    /// Other tools keep a copy of the object in an annotation too, some of them compressed.
    const LONGEST_ANNOTATION: usize = 200;
    let mut shown = object.clone();
    if !holds_values(identity) {
        return shown;
    }
    for path in ["/data", "/binaryData"] {
        for value in fields_mut(&mut shown, path) {
            *value = "".into();
        }
    }
    let values = values(identity, object);
    for annotation in fields_mut(&mut shown, "/metadata/annotations") {
        let text = str_or_empty(annotation);
        let may_repeat_a_value = text.len() > LONGEST_ANNOTATION
            || text.starts_with('{')
            || values.iter().any(|value| text.contains(value));
        if may_repeat_a_value {
            *annotation = "".into();
        }
    }
    shown
}

fn fields_mut<'a>(object: &'a mut Value, path: &str) -> impl Iterator<Item = &'a mut Value> {
    let map = object.pointer_mut(path).and_then(Value::as_object_mut);
    map.into_iter().flat_map(|map| map.values_mut())
}

/// Hides the object's values in `message`, because a webhook's refusal may quote them.
pub fn scrub(identity: &Identity, object: &Value, message: &str) -> String {
    values(identity, object)
        .iter()
        .fold(message.to_owned(), |message, value| message.replace(value, "[hidden]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collected(group: &str, kind: &str, object: Value) -> Collected {
        let identity = Identity {
            namespace: "n".into(),
            group: group.into(),
            kind: kind.into(),
            name: "a".into(),
        };
        Collected::whole(identity, serde_json::from_value(object).unwrap())
    }

    #[test]
    fn no_value_reaches_a_plugin_or_a_message() {
        let annotations =
            json!({LAST_APPLIED: "aHVudGVyMg==", "copy": "was hunter2", "team": "shop"});
        let secret = collected(
            "",
            "Secret",
            json!({"metadata": {"annotations": annotations}, "data": {"password": "aHVudGVyMg==", "pin": "Nw=="}}),
        );
        let portable = strip(&secret);
        let shown = redact(&secret.identity, &portable);
        assert_eq!(
            (&shown["data"], &shown["metadata"]["annotations"]),
            (&json!({"password": "", "pin": ""}), &json!({"copy": "", "team": "shop"}))
        );
        assert_eq!(
            scrub(&secret.identity, &portable, "hunter2 is aHVudGVyMg=="),
            "[hidden] is [hidden]"
        );
        assert_eq!(portable["data"]["password"], "aHVudGVyMg==");
    }

    #[test]
    fn tokens_bindings_and_holds_stay_behind() {
        let token = json!({"metadata": {}, "type": "kubernetes.io/service-account-token", "data": {"token": "dA=="}});
        assert!(strip(&collected("", "Secret", token))["data"].is_null());
        let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "pv", "storageClassName": "fast"}});
        let claim = strip(&collected("", "PersistentVolumeClaim", bound));
        assert_eq!(
            (&claim["spec"], &claim["metadata"]["annotations"]),
            (&json!({"storageClassName": "fast"}), &json!({}))
        );
        let held = json!({"metadata": {"annotations": {CLAIM: "uid"}}, "spec": {"updateStrategy": {"rollingUpdate": {"partition": 1_000_000}}}});
        assert_eq!(
            strip(&collected("apps", "StatefulSet", held))["spec"]["updateStrategy"]["rollingUpdate"],
            json!({})
        );
    }

    #[test]
    fn a_service_keeps_only_the_node_ports_that_someone_chose() {
        let chosen = json!({r#"k:{"port":443,"protocol":"TCP"}"#: {"f:nodePort": {}}});
        let port = |port, node| json!({"port": port, "protocol": "TCP", "nodePort": node});
        let service = json!({
            "metadata": {"managedFields": [{"fieldsV1": {"f:spec": {"f:ports": chosen}}}]},
            "spec": {
                "clusterIP": "10.0.0.7",
                "clusterIPs": ["10.0.0.7"],
                "healthCheckNodePort": 30003,
                "ports": [port(80, 30001), port(443, 30002)],
            },
        });
        assert_eq!(
            strip(&collected("", "Service", service))["spec"],
            json!({"ports": [{"port": 80, "protocol": "TCP"}, port(443, 30002)]})
        );
    }
}
