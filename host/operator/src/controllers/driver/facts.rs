//! What kind of cluster this is, from its own objects. No metadata service is ever asked.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt, api::DynamicObject};
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_decision::driver::{Cluster, NodeGroup};
use trimtab_plan::{
    Cause, fingerprint,
    json::{items, word},
};
use trimtab_runtime::watch::Watch;

pub const CONFIG_MAP: &str = "trimtab-cluster";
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

pub struct Facts {
    pub cluster: Cluster,
    /// Why a skip might not be meant, so that it must remove nothing.
    doubt: Option<String>,
}

impl Facts {
    pub fn doubt_for(&self, required_gate: Option<&str>) -> Option<String> {
        match required_gate.map(|gate| (gate, self.cluster.gates.get(gate))) {
            // That alone is a sure reason to skip.
            Some((_, Some(false))) => None,
            Some((gate, None)) => Some(format!("the gate {gate} is unknown")),
            _ => self.doubt.clone(),
        }
    }
}

/// Nodes, then OpenShift's Infrastructure, FeatureGate and ClusterVersion.
pub struct FactSources([Watch<DynamicObject>; 4]);

impl FactSources {
    pub fn watch(client: &Client) -> Self {
        let openshift = "config.openshift.io/v1";
        let kinds = [
            ("v1", "Node"),
            (openshift, "Infrastructure"),
            (openshift, "FeatureGate"),
            (openshift, "ClusterVersion"),
        ];
        Self(kinds.map(|(api_version, kind)| {
            Watch::of_kind(client, api_version, kind, None, fingerprint::trim)
        }))
    }

    pub async fn on_changes(&self, changed: impl Fn() + Copy) {
        let [nodes, openshift @ ..] = &self.0;
        let openshift = openshift
            .iter()
            .map(|watch| watch.on_changes_of(ResourceExt::resource_version, changed));
        // Not a node's status, which changes with every heartbeat.
        let nodes = nodes
            .on_changes_of(|node| fingerprint::kept_fingerprint(node).map(str::to_owned), changed);
        tokio::join!(nodes, futures::future::join_all(openshift));
    }

    /// None until every source has answered. A 403 does not mean "not OpenShift": it is an error.
    pub fn read(&self, config_map: Option<&ConfigMap>) -> Option<Result<Facts, Cause>> {
        let [nodes, infrastructure, gates, version] =
            self.0.each_ref().map(|watch| watch.store().snapshot_if_served());
        let seen = [nodes?, infrastructure?, gates?, version?];
        let gather = || {
            let [nodes, infrastructure, gates, version] = seen;
            let status = |objects: Vec<Arc<DynamicObject>>, name: &str| {
                objects
                    .iter()
                    .find(|object| object.name_any() == name)
                    .map(|object| object.data["status"].clone())
                    .unwrap_or_default()
            };
            let openshift = [
                status(infrastructure?, "cluster"),
                status(gates?, "cluster"),
                status(version?, "version"),
            ];
            gather(config_map.and_then(|found| found.data.as_ref()), &openshift, &nodes?)
        };
        Some(gather().map_err(|cause| Cause::new(Reason::FactsUnreadable, cause.message)))
    }
}

/// Each item comes from the ConfigMap if it is there, else from OpenShift, else from the nodes.
fn gather(
    overrides: Option<&BTreeMap<String, String>>,
    [infrastructure, feature_gate, version]: &[Value; 3],
    nodes: &[Arc<DynamicObject>],
) -> Result<Facts, Cause> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let mut platform = text(&infrastructure["platformStatus"]["type"]);
    let known = [
        ("azureCloudName", &infrastructure["platformStatus"]["azure"]["cloudName"]),
        ("controlPlaneTopology", &infrastructure["controlPlaneTopology"]),
        ("infrastructureTopology", &infrastructure["infrastructureTopology"]),
    ];
    let mut facts: BTreeMap<_, _> =
        known.into_iter().filter_map(|(name, value)| Some((name, text(value)?))).collect();

    // During an upgrade there is an entry for each version.
    let version = text(&version["desired"]["version"])
        .or_else(|| text(&version["history"][0]["version"]))
        .unwrap_or_default();
    let entry =
        items(&feature_gate["featureGates"]).find(|entry| word(&entry["version"]) == version);
    let listed = |key, is_on| {
        items(&entry.unwrap_or(&Value::Null)[key]).map(move |gate| (word(&gate["name"]), is_on))
    };
    let mut gates: BTreeMap<_, _> =
        listed("enabled", true).chain(listed("disabled", false)).collect();

    // A value from a file ends in a newline.
    for (key, value) in overrides.into_iter().flatten().map(|(key, value)| (key, value.trim())) {
        match key.split_once('.') {
            None if key == "platform" && !value.is_empty() => platform = Some(value.into()),
            Some(("fact", name)) => drop(facts.insert(name, value.into())),
            Some(("gate", name)) => {
                let mistake = || {
                    Cause::new(
                        Reason::FactsUnreadable,
                        format!(
                            "{key} in the ConfigMap {CONFIG_MAP} is {value:?}; write true or false"
                        ),
                    )
                };
                gates.insert(name, value.to_lowercase().parse().map_err(|_| mistake())?);
            }
            _ => {}
        }
    }

    let (platform, doubt) =
        platform.map_or_else(|| platform_of(nodes), |named| (Some(named), None));
    let no_entry = (entry.is_none() && !feature_gate.is_null())
        .then(|| format!("the FeatureGate has no entry for the version {version:?}"));
    let cluster = Cluster {
        platform,
        kubernetes_version: String::new(),
        facts: facts.into_iter().collect(),
        gates: gates.into_iter().collect(),
        nodes: group(nodes),
    };
    Ok(Facts { cluster, doubt: doubt.or(no_entry) })
}

/// The platform, and any doubt about it.
fn platform_of(nodes: &[Arc<DynamicObject>]) -> (Option<String>, Option<String>) {
    let scheme = |node: &Arc<DynamicObject>| {
        word(&node.data["spec"]["providerID"]).split(':').next().unwrap_or_default().to_lowercase()
    };
    let mut schemes: BTreeSet<_> = nodes.iter().map(scheme).collect();
    // A node that has just joined has none yet.
    let has_blank = schemes.remove("");
    if schemes.len() > 1 {
        return (None, Some("the nodes' providerIDs name different platforms".into()));
    }
    match PLATFORM_BY_SCHEME.iter().find(|(scheme, _)| schemes.contains(*scheme)) {
        Some((_, platform)) => {
            (Some((*platform).into()), has_blank.then(|| "some nodes have no providerID".into()))
        }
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
        provider_ids.iter().map(|id| Arc::new(from_value(node(id)).unwrap())).collect()
    }

    #[test]
    fn nodes_name_a_platform_only_when_they_agree() {
        for (ids, platform, is_sure) in [
            (&["aws:///a/i-1", "aws:///b/i-2"][..], Some("AWS"), true),
            (&["aws:///a/i-1", ""], Some("AWS"), false),
            (&["aws:///a/i-1", "eks-hybrid:///x"], None, false),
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
        let openshift = [
            json!({"platformStatus": {"type": "Azure"}, "controlPlaneTopology": "External"}),
            json!({"featureGates": [entry("4.20", "disabled"), entry("4.21", "enabled")]}),
            json!({"desired": {"version": "4.21"}}),
        ];
        let overrides =
            from_value(json!({"gate.B": "False\n", "fact.connection": "north"})).unwrap();
        let facts = gather(Some(&overrides), &openshift, &nodes(&["aws:///a"])).unwrap();
        let expected = json!(["Azure", {"A": true, "B": false}, {"controlPlaneTopology": "External", "connection": "north"}]);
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
