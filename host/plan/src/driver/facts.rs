//! What kind of cluster this is, from its own objects. No metadata service is ever asked.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube_core::{DynamicObject, ObjectMeta, ResourceExt};
use serde_json::{Value, json};
use trimtab_api::Reason;
use trimtab_decision::driver::{Cluster, NodeGroup};

use crate::{
    Cause, fingerprint,
    json::{items, str_or_empty},
};

/// The ConfigMap in the host's namespace by which an administrator states facts.
pub const CONFIG_MAP: &str = "trimtab-cluster";
/// The platform for each scheme of a node's `providerID`.
const PLATFORM_BY_SCHEME: [(&str, &str); 13] = [
    ("aws", "AWS"),
    ("azure", "Azure"),
    ("digitalocean", "DigitalOcean"),
    ("gce", "GCP"),
    ("hcloud", "Hetzner"),
    ("ibm", "IBMCloud"),
    ("ibmpowervs", "PowerVS"),
    ("kind", "Kind"),
    ("linode", "Linode"),
    ("nutanix", "Nutanix"),
    ("oci", "OCI"),
    ("openstack", "OpenStack"),
    ("vsphere", "VSphere"),
];

/// The `status` of OpenShift's objects. Each is null on a cluster that does not have it.
#[derive(Clone, Debug, Default)]
pub struct OpenShiftStatuses {
    pub infrastructure: Value,
    pub feature_gate: Value,
    pub cluster_version: Value,
}

/// What the plugin is told of the cluster, and how sure that is.
#[derive(Clone, Debug)]
pub struct ClusterFacts {
    /// Its `kubernetes_version` is left empty.
    pub cluster: Cluster,
    doubt: Option<String>,
}

impl ClusterFacts {
    /// Why a skip might not be meant, so that it must remove nothing.
    pub fn doubt_for(&self, required_gate: Option<&str>) -> Option<String> {
        let Some(gate) = required_gate else { return self.doubt.clone() };
        match self.cluster.gates.get(gate) {
            // A feature gate that is off is by itself a sure reason to skip.
            Some(false) => None,
            Some(true) => self.doubt.clone(),
            None => Some(format!("the gate {gate} is unknown")),
        }
    }
}

/// Each item comes from `overrides`, which is the data of [`CONFIG_MAP`], if it is there. Otherwise it
/// comes from OpenShift, or else from the nodes.
pub fn gather(
    overrides: Option<&BTreeMap<String, String>>,
    openshift: &OpenShiftStatuses,
    nodes: &[Arc<DynamicObject>],
) -> Result<ClusterFacts, Cause> {
    let infrastructure = &openshift.infrastructure;
    let mut platform = text(&infrastructure["platformStatus"]["type"]);
    let known = [
        ("azureCloudName", &infrastructure["platformStatus"]["azure"]["cloudName"]),
        ("controlPlaneTopology", &infrastructure["controlPlaneTopology"]),
        ("infrastructureTopology", &infrastructure["infrastructureTopology"]),
    ];
    let mut facts: BTreeMap<_, _> =
        known.into_iter().filter_map(|(name, value)| Some((name, text(value)?))).collect();
    let (mut gates, doubt_of_gates) = feature_gates(openshift);

    for (key, value) in overrides.into_iter().flatten() {
        // A value from a file ends in a newline.
        let value = value.trim();
        if key == "platform" && !value.is_empty() {
            platform = Some(value.into());
        } else if let Some(name) = key.strip_prefix("fact.") {
            facts.insert(name, value.into());
        } else if let Some(name) = key.strip_prefix("gate.") {
            let Ok(is_on) = value.to_lowercase().parse::<bool>() else {
                let message = format!(
                    "{key} in the ConfigMap {CONFIG_MAP} is {value:?}; write true or false"
                );
                return Err(Cause::new(Reason::FactsUnreadable, message));
            };
            gates.insert(name, is_on);
        }
    }

    let (platform, doubt_of_platform) =
        if platform.is_some() { (platform, None) } else { platform_of(nodes) };
    let cluster = Cluster {
        platform,
        kubernetes_version: String::new(),
        facts: facts.into_iter().collect(),
        gates: gates.into_iter().collect(),
        nodes: group(nodes),
    };
    Ok(ClusterFacts { cluster, doubt: doubt_of_platform.or(doubt_of_gates) })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// OpenShift's feature gates, and any doubt about them.
fn feature_gates(openshift: &OpenShiftStatuses) -> (BTreeMap<&str, bool>, Option<String>) {
    let OpenShiftStatuses { feature_gate, cluster_version, .. } = openshift;
    let mut gates = BTreeMap::new();
    if feature_gate.is_null() {
        return (gates, None);
    }
    // During an upgrade there is an entry for each version.
    let version = text(&cluster_version["desired"]["version"])
        .or_else(|| text(&cluster_version["history"][0]["version"]))
        .unwrap_or_default();
    let mut entries = items(&feature_gate["featureGates"]);
    let Some(entry) = entries.find(|entry| str_or_empty(&entry["version"]) == version) else {
        return (gates, Some(format!("the FeatureGate has no entry for the version {version:?}")));
    };
    for (list, is_on) in [("enabled", true), ("disabled", false)] {
        gates.extend(items(&entry[list]).map(|gate| (str_or_empty(&gate["name"]), is_on)));
    }
    (gates, None)
}

/// What [`gather`] reads of a node, with a fingerprint that changes only when that does.
pub fn trim_node(node: DynamicObject) -> DynamicObject {
    let ObjectMeta { name, uid, labels, .. } = node.metadata;
    let metadata = ObjectMeta { name, uid, labels, ..ObjectMeta::default() };
    let data = json!({"spec": {"providerID": node.data["spec"]["providerID"]}});
    fingerprint::trim(DynamicObject { types: None, metadata, data })
}

/// The platform that the nodes name, and any doubt about it.
fn platform_of(nodes: &[Arc<DynamicObject>]) -> (Option<String>, Option<String>) {
    let scheme = |node: &Arc<DynamicObject>| {
        let id = str_or_empty(&node.data["spec"]["providerID"]).to_lowercase();
        // Oracle's own clusters give the instance's OCID with no scheme.
        if id.starts_with("ocid1.") {
            return "oci".to_owned();
        }
        id.split(':').next().unwrap_or_default().to_owned()
    };
    let mut schemes: BTreeSet<_> = nodes.iter().map(scheme).collect();
    // A node that has just joined has none yet.
    let has_blank = schemes.remove("");
    if schemes.len() > 1 {
        return (None, Some("the nodes' providerIDs name different platforms".into()));
    }
    match PLATFORM_BY_SCHEME.iter().find(|(scheme, _)| schemes.contains(*scheme)) {
        Some((_, platform)) if has_blank => {
            (Some((*platform).into()), Some("some nodes have no providerID".into()))
        }
        Some((_, platform)) => (Some((*platform).into()), None),
        None => (None, Some("the platform is unknown".into())),
    }
}

fn group(nodes: &[Arc<DynamicObject>]) -> Vec<NodeGroup> {
    let mut counts = BTreeMap::<_, u32>::new();
    for node in nodes {
        let labels = node.labels().iter().filter(|(key, _)| *key != "kubernetes.io/hostname");
        *counts.entry(Vec::from_iter(labels)).or_default() += 1;
    }
    let group = |(labels, count): (Vec<(&String, &String)>, u32)| NodeGroup {
        labels: labels.into_iter().map(|(k, v)| (k, v.clone())).collect(),
        count,
    };
    counts.into_iter().map(group).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn nodes(provider_ids: &[&str]) -> Vec<Arc<DynamicObject>> {
        let node = |id| json!({"metadata": {"labels": {"kubernetes.io/hostname": id, "os": "linux"}}, "spec": {"providerID": id}});
        provider_ids.iter().map(|id| Arc::new(trim_node(from_value(node(id)).unwrap()))).collect()
    }

    #[test]
    fn nodes_name_a_platform_only_when_they_agree() {
        for (ids, platform, is_sure) in [
            (&["aws:///a/i-1", "aws:///b/i-2"][..], Some("AWS"), true),
            (&["aws:///a/i-1", ""], Some("AWS"), false),
            (&["aws:///a/i-1", "eks-hybrid:///x"], None, false),
            (&["ocid1.instance.oc1.a", "ocid1.instance.oc1.b", "oci://ocid1.c"], Some("OCI"), true),
            (&["k3s://a"], None, false),
            (&[], None, false),
        ] {
            let facts = gather(None, &Default::default(), &nodes(ids)).unwrap();
            assert_eq!(
                (facts.cluster.platform.as_deref(), facts.doubt_for(None).is_none()),
                (platform, is_sure),
                "{ids:?}"
            );
            assert_eq!(facts.cluster.nodes.len(), ids.len().min(1));
        }
    }

    #[test]
    fn the_config_map_outranks_openshift_item_by_item() {
        let entry =
            |version, key: &str| json!({"version": version, key: [{"name": "A"}, {"name": "B"}]});
        let openshift = OpenShiftStatuses {
            infrastructure: json!({"platformStatus": {"type": "Azure"}, "controlPlaneTopology": "External"}),
            feature_gate: json!({"featureGates": [entry("4.20", "disabled"), entry("4.21", "enabled")]}),
            cluster_version: json!({"desired": {"version": "4.21"}}),
        };
        let overrides = from_value(json!({"gate.B": "False\n", "fact.site": "north"})).unwrap();
        let facts = gather(Some(&overrides), &openshift, &nodes(&["aws:///a"])).unwrap();
        let expected = json!(["Azure", {"A": true, "B": false}, {"controlPlaneTopology": "External", "site": "north"}]);
        assert_eq!(
            json!([facts.cluster.platform, facts.cluster.gates, facts.cluster.facts]),
            expected
        );
        assert!(
            facts.doubt_for(Some("B")).is_none() && facts.doubt_for(Some("Misspelt")).is_some()
        );

        let typo = from_value(json!({"gate.B": "ture"})).unwrap();
        assert!(gather(Some(&typo), &openshift, &[]).is_err());
    }
}
