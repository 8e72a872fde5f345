//! Takes from an object what binds it to one cluster, and hides from plugins what is secret. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::api::ObjectMeta;
use serde_json::{Value, json};
use trimtab_api::rollout::CLAIM;
use trimtab_plan::{
    json::{items, remove, word},
    metadata::LAST_APPLIED,
};

use super::{DORMANT, OWNER, collect::Collected, inventory::Identity};

/// On an unstashed object: the digest of the stash that it came from.
pub const UNSTASHED: &str = "trimtab.dev/unstashed";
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

pub fn strip(Collected { identity, object: source }: &Collected) -> Value {
    let (mut labels, mut annotations) = (
        source.metadata.labels.clone().unwrap_or_default(),
        source.metadata.annotations.clone().unwrap_or_default(),
    );
    let is_held = annotations.contains_key(CLAIM);
    labels.retain(|key, _| key != OWNER && !JOB_UID_LABELS.contains(&key.as_str()));
    annotations.retain(|key, _| !LOCAL_ANNOTATIONS.contains(&key.as_str()));
    let mut object = json!(source);
    object["metadata"] = json!({"name": identity.name, "namespace": identity.namespace, "labels": labels, "annotations": annotations});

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
                retain(&mut object, list, |secret| !is_generated(word(&secret["name"])));
            }
        }
        "Job.batch" if object["spec"]["manualSelector"] != true => local.extend([
            "/spec/selector",
            "/spec/template/metadata/labels/controller-uid",
            "/spec/template/metadata/labels/batch.kubernetes.io~1controller-uid",
        ]),
        // Our hold, which no rollout would lift there.
        "StatefulSet.apps" if is_held => local.push("/spec/updateStrategy/rollingUpdate/partition"),
        "Pod" => {
            local.extend([
                "/spec/nodeName",
                "/spec/priority",
                "/spec/preemptionPolicy",
                "/spec/overhead",
                "/spec/ephemeralContainers",
            ]);
            let is_own = |volume: &Value| !word(&volume["name"]).starts_with("kube-api-access-");
            retain(&mut object, "/spec/volumes", is_own);
            for list in ["/spec/containers", "/spec/initContainers"] {
                let containers =
                    object.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
                containers.for_each(|container| retain(container, "/volumeMounts", is_own));
            }
        }
        _ => {}
    }
    local.into_iter().for_each(|path| drop(remove(&mut object, path)));
    object
}

/// `object` as a replacement for the one with the metadata `live`, keeping what is that cluster's own.
pub fn replacing(object: &Value, live: &ObjectMeta) -> Value {
    let mut object = object.clone();
    let metadata = &mut object["metadata"];
    let local = live.annotations.iter().flatten().filter(|(key, _)| {
        LOCAL_ANNOTATIONS.contains(&key.as_str()) && ![DORMANT, UNSTASHED].contains(&key.as_str())
    });
    local.for_each(|(key, value)| metadata["annotations"][key] = value.as_str().into());
    metadata["resourceVersion"] = json!(live.resource_version);
    metadata["finalizers"] = json!(live.finalizers);
    object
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
    let was_allocated = specs()
        .all(|spec| spec["f:healthCheckNodePort"].is_null())
        .then_some("/spec/healthCheckNodePort");
    let has_address = (service["spec"]["clusterIP"] != "None").then_some("/spec/clusterIP");
    let local = ["/spec/clusterIPs", "/spec/ipFamilies", "/spec/loadBalancerIP"]
        .into_iter()
        .chain(was_allocated)
        .chain(has_address);
    local.for_each(|path| drop(remove(service, path)));
}

fn holds_values(identity: &Identity) -> bool {
    identity.is("", "Secret") || identity.is("", "ConfigMap")
}

/// Each value of a Secret or ConfigMap, as it is stored and as it reads. A very short one would be
/// found in any text, and says nothing.
fn values(identity: &Identity, object: &Value) -> Vec<String> {
    let maps = ["data", "binaryData"]
        .map(|key| object[key].as_object().filter(|_| holds_values(identity)));
    let stored = maps.into_iter().flatten().flat_map(|map| map.values()).map(word);
    let decoded = stored
        .clone()
        .filter_map(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    stored.map(String::from).chain(decoded).filter(|value| value.len() >= 4).collect()
}

/// What a plugin may see: the keys of a Secret or ConfigMap, and none of its values.
pub fn redact(identity: &Identity, object: &Value) -> Value {
    /// Other tools keep a copy of the object in an annotation too, some of them compressed.
    const LONGEST_ANNOTATION: usize = 200;
    let (values, mut shown) = (values(identity, object), object.clone());
    for path in ["/data", "/binaryData", "/metadata/annotations"]
        .into_iter()
        .filter(|_| holds_values(identity))
    {
        for field in shown
            .pointer_mut(path)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|map| map.values_mut())
        {
            let may_repeat = word(field).len() > LONGEST_ANNOTATION
                || word(field).starts_with('{')
                || values.iter().any(|value| word(field).contains(value));
            if path != "/metadata/annotations" || may_repeat {
                *field = "".into();
            }
        }
    }
    shown
}

/// A webhook's refusal may quote the object.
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
        Collected { identity, object: serde_json::from_value(object).unwrap() }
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
}
