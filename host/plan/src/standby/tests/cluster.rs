//! A standby cluster in memory. It enforces the guard of each write, and knows none of the rules.

use std::collections::BTreeMap;

use kube_core::{ApiResource, GroupVersionKind};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Effect,
    effect::{Change, Done, EffectError, EffectResult, Expect, Target},
};

pub const NAMESPACE: &str = "shop";
pub const INVENTORY: &str = "trimtab-standby-shop";

const RECORDS: [&str; 3] = ["stash-", "replacement-", "trimtab-part-"];

pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub fn target(api_version: &str, kind: &str, name: &str) -> Target {
    Target::new(&resource(api_version, kind), Some(NAMESPACE), name)
}

/// A write that went through.
#[derive(Clone, Debug)]
pub struct Write {
    pub effect: Effect,
    /// What was under the name before. It is null for a create.
    pub before: Value,
    /// What is under the name afterwards. It is null for a delete.
    pub after: Value,
    /// The text of the inventory at the time.
    pub inventory: String,
}

impl Write {
    /// Such as `delete Secret a`. A record is named without its hash.
    pub fn summary(&self) -> String {
        let verb = match &self.effect.change {
            Change::Delete { .. } => "delete",
            Change::Evict { .. } => "evict",
            Change::DetachData { .. } => "detach",
            _ if self.before.is_null() => "create",
            Change::Apply { .. } => "apply",
            Change::Patch { .. } => "patch",
            _ => "replace",
        };
        let Target { resource, name, .. } = &self.effect.target;
        match name.rsplit_once('-') {
            _ if name == INVENTORY => "save".into(),
            Some((stem, _)) if RECORDS.iter().any(|it| name.starts_with(it)) => {
                format!("{verb} {stem}")
            }
            _ => format!("{verb} {} {name}", resource.kind),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// The key is the kind and the name.
    pub objects: BTreeMap<(String, String), Value>,
    pub writes: Vec<Write>,
    /// After this many more writes none arrives, as if the writer had been killed.
    pub writes_left: Option<usize>,
    /// Updates of this kind are refused with 422 and this message.
    pub refuses: Option<(&'static str, &'static str)>,
    revision: u64,
}

impl Cluster {
    /// The object, or null.
    pub fn get(&self, kind: &str, name: &str) -> &Value {
        self.objects.get(&(kind.into(), name.into())).unwrap_or(&Value::Null)
    }

    pub fn read<K: DeserializeOwned>(&self, kind: &str, name: &str) -> Option<K> {
        serde_json::from_value(self.get(kind, name).clone()).unwrap()
    }

    pub fn inventory_text(&self) -> &str {
        self.get("ConfigMap", INVENTORY)["data"]["inventory.json"].as_str().unwrap_or("null")
    }

    /// The name of the only stash whose name begins with `stem`.
    pub fn stash_name(&self, stem: &str) -> String {
        let mut names = self.objects.keys().map(|(_, name)| name);
        names.find(|name| name.starts_with(stem)).unwrap().clone()
    }

    /// Stores an object with no guard, as another writer would. It gets a UID if it has none.
    pub fn put(&mut self, mut object: Value) -> Value {
        self.revision += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = (self.revision + 1).to_string().into();
        if metadata["uid"].is_null() {
            metadata["uid"] = format!("uid-{}", self.revision).into();
        }
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let key = (text(&object["kind"]), text(&object["metadata"]["name"]));
        self.objects.insert(key, object.clone());
        object
    }

    /// Changes an object, if there is one, as another writer would.
    pub fn edit(&mut self, kind: &str, name: &str, edit: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.remove(kind, name) {
            edit(&mut object);
            self.put(object);
        }
    }

    pub fn remove(&mut self, kind: &str, name: &str) -> Option<Value> {
        self.objects.remove(&(kind.into(), name.into()))
    }

    pub fn execute(&mut self, effect: &Effect) -> EffectResult {
        if self.writes_left == Some(0) {
            return Err(EffectError::Api { code: None, message: "cut off".into() });
        }
        let (kind, name) = (&effect.target.resource.kind, &effect.target.name);
        let (before, inventory) = (self.get(kind, name).clone(), self.inventory_text().to_owned());
        if let Some((_, message)) = self.refuses.filter(|(refused, _)| refused == kind)
            && matches!(effect.change, Change::Replace { .. })
            && !name.starts_with("replacement-")
        {
            return Err(EffectError::Api { code: Some(422), message: message.into() });
        }
        let has = |field: &str, value: &str| before["metadata"][field] == value;
        let (is_allowed, mut after) = match &effect.change {
            Change::Create { object, .. }
            | Change::Apply { object, expect: Expect::Absent, .. } => {
                (before.is_null(), object.clone())
            }
            Change::Replace { object, version, .. }
            | Change::Apply { object, expect: Expect::Unchanged(version), .. } => {
                (has("resourceVersion", version.as_str()), object.clone())
            }
            Change::Patch { patch, version } => {
                let mut patched = before.clone();
                json_patch::merge(&mut patched, patch);
                (has("resourceVersion", version.as_str()), patched)
            }
            Change::Delete { uid, .. } | Change::Evict { uid } => (has("uid", uid), Value::Null),
            Change::DetachData { uid } => (has("uid", uid), before.clone()),
            other => panic!("a Standby never asks for {other:?}"),
        };
        assert!(is_allowed, "nobody else wrote, so the guard of {effect:?} must fit {before}");

        if after.is_null() {
            self.remove(kind, name);
        } else if !matches!(effect.change, Change::DetachData { .. }) {
            after["metadata"]["uid"] = before["metadata"]["uid"].clone();
            after = self.put(after);
        }
        let written = self.read(kind, name);
        self.writes_left = self.writes_left.map(|left| left - 1);
        self.writes.push(Write { effect: effect.clone(), before, after, inventory });
        Ok(Done { written, ..Done::default() })
    }

    /// The summaries of the writes since the last call.
    pub fn take_summaries(&mut self) -> Vec<String> {
        self.writes.drain(..).map(|write| write.summary()).collect()
    }
}

/// An object of the kinds that these tests use, which differs for each `size`.
pub fn manifest(kind: &str, name: &str, size: u8) -> Value {
    let (api_version, field, content) = match kind {
        "ConfigMap" | "Secret" => ("v1", "data", json!({"key": format!("value-{size}")})),
        "ServiceAccount" => ("v1", "imagePullSecrets", json!([{"name": format!("pull-{size}")}])),
        "PersistentVolumeClaim" => ("v1", "spec", json!({"storageClassName": format!("c{size}")})),
        "Deployment" => ("apps/v1", "spec", json!({"replicas": size})),
        "StatefulSet" => {
            let templates = json!([{"metadata": {"name": "data"}}]);
            let mut spec = json!({"replicas": size, "volumeClaimTemplates": templates});
            if size > 1 {
                spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
            }
            ("apps/v1", "spec", spec)
        }
        "Pod" | "Service" => ("v1", "spec", json!({})),
        "DaemonSet" | "ReplicaSet" | "ControllerRevision" => ("apps/v1", "spec", json!({})),
        "Job" => ("batch/v1", "spec", json!({"parallelism": size})),
        _ => ("example.test/v1", "spec", json!({"size": size})),
    };
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, field: content})
}

/// A reference to `owner` as the controller.
pub fn controller(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }])
}
