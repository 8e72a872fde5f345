//! How one object waits on a standby cluster.

#[cfg(feature = "generate")]
mod generate;
mod wire;

use jsonptr::PointerBuf;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[doc(hidden)]
pub use crate::mirror_placement as mirror_types;
use crate::{Context, Decision, Explanation, Json, Meta, Violation, check::require};

/// The key in a request's `context.extra` that holds the Standby's `copyKinds`, joined by commas.
pub const COPY_KINDS: &str = "copyKinds";

/// An object in the source cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Object {
    /// The object's API group. It is empty for the core group.
    pub group: String,
    /// The object's kind, such as `Deployment`.
    pub kind: String,
    /// The object's name, namespace, labels and annotations.
    pub meta: Meta,
    /// The `Kind.group` of the object's controller, if that is being copied too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The object itself, without its status and without the values of a Secret or a ConfigMap.
    pub manifest: Json,
}

/// One of the objects that a Standby selects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    /// The time, the policy's settings and the objects that it refers to.
    pub context: Context,
    /// The Standby that selects the object.
    pub standby: Meta,
    /// The object to place.
    pub object: Object,
}

/// A value that replaces one of the object's own until activation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Override {
    /// A JSON Pointer below `/spec`, such as `/spec/replicas`.
    pub path: String,
    /// The value that the field has while the standby waits.
    pub value: Json,
}

/// The form in which an object waits on the standby cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// Write the object as it is. The host refuses this for one that would start pods.
    Copy,
    /// Write the object with these overrides, which activation takes back.
    Suspend(Vec<Override>),
    /// Keep the object in a ConfigMap, where no operator acts on it, and create it at activation.
    /// The host refuses this for a Secret.
    #[default]
    Stash,
    /// Leave the object out of the standby.
    Skip,
}

/// How the object should wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// The form that the object takes on the standby cluster.
    pub placement: Placement,
    /// The reason for this answer, and when to ask again.
    pub why: Explanation,
}

/// The `placement` decision, which is asked for each object of each Standby.
#[derive(Clone, Copy, Debug)]
pub struct StandbyPlacement;

impl Decision for StandbyPlacement {
    crate::decision_basics!(Placement);

    const DEFAULT_PLUGIN: &'static str = "stash-operators";
    const SUBJECT_KIND: &'static str = "Standby";
    const SUBJECT_SHORT_NAME: &'static str = "standby";

    fn check(request: &Request, answer: &Answer) -> Result<(), Violation> {
        require!(
            answer.placement != Placement::Stash || request.object.qualified_kind() != "Secret",
            "never-stash-secrets",
            "a stash is a ConfigMap, which more people may read"
        );
        let overrides = match &answer.placement {
            Placement::Stash | Placement::Skip => return Ok(()),
            Placement::Copy => &[][..],
            Placement::Suspend(overrides) => overrides,
        };
        let object = &request.object;
        let (kind, listed) = (object.qualified_kind(), request.context.extra.get(COPY_KINDS));
        require!(
            !overrides.is_empty()
                || is_built_in(&object.group)
                || listed.is_some_and(|listed| listed.split(',').any(|other| other == kind)),
            "copy-listed-kinds",
            "{kind} is a custom resource, and the Standby does not list it in copyKinds"
        );
        let mut manifest = object.manifest.parse().unwrap_or(Value::Null);
        for change in overrides {
            change.apply(&mut manifest)?;
        }
        require!(
            !starts_pods(&object.group, &object.kind, &manifest["spec"]),
            "stays-dormant",
            "the {} {:?} would start pods on the standby",
            object.kind,
            object.meta.name
        );
        Ok(())
    }
}

impl Object {
    /// Returns `Kind.group`, or `Kind` alone for the core group.
    pub fn qualified_kind(&self) -> String {
        qualified_kind(&self.group, &self.kind)
    }
}

/// Returns `Kind.group`, or `Kind` alone if `group` is the core group, which is empty.
pub fn qualified_kind(group: &str, kind: &str) -> String {
    if group.is_empty() { kind.into() } else { format!("{kind}.{group}") }
}

impl Override {
    /// Sets the value in `manifest`, creating the objects on the way to it.
    pub fn apply(&self, manifest: &mut Value) -> Result<(), Violation> {
        // Real fields lie far shallower, and each level costs stack when the result is written.
        const DEEPEST: usize = 32;
        let path = &self.path;
        require!(
            path.starts_with("/spec/") && path.matches('/').count() <= DEEPEST,
            "override-below-spec",
            "{path:?} is not a JSON Pointer within {DEEPEST} levels below /spec"
        );
        let value = self.value.parse().map_err(|cause| Violation {
            rule: "override-is-json",
            detail: format!("the value for {path:?}: {cause}"),
        })?;
        let mut place = manifest;
        for token in self.pointer().tokens() {
            let key = token.decoded();
            if place.is_null() {
                *place = Value::Object(Map::new());
            }
            let next = match place {
                Value::Object(fields) => Some(fields.entry(key).or_insert(Value::Null)),
                Value::Array(items) => key.parse().ok().and_then(|i: usize| items.get_mut(i)),
                _ => None,
            };
            place = next.ok_or_else(|| Violation {
                rule: "override-fits",
                detail: format!("the object has no place for {path:?}"),
            })?;
        }
        *place = value;
        Ok(())
    }

    /// Takes the field out of `manifest`, for a source that did not have it. An item of a list stays,
    /// since an override cannot have added one.
    pub fn remove(&self, manifest: &mut Value) {
        if let Some((parent, field)) = self.pointer().split_back()
            && let Some(Value::Object(fields)) = manifest.pointer_mut(parent.as_str())
        {
            fields.remove(&*field.decoded());
        }
    }

    /// RFC 6901 forbids a `~` that starts no escape, but the contract lets it stand for itself.
    fn pointer(&self) -> PointerBuf {
        let mut escaped = String::new();
        for (index, character) in self.path.char_indices() {
            escaped.push(character);
            if character == '~' && !self.path[index + 1..].starts_with(['0', '1']) {
                escaped.push('0');
            }
        }
        PointerBuf::parse(escaped).unwrap_or_default()
    }
}

/// Whether Kubernetes itself serves this API group. CRDs may end in `.k8s.io` too, so it is a list.
pub fn is_built_in(group: &str) -> bool {
    const PLAIN: [&str; 5] = ["", "apps", "autoscaling", "batch", "policy"];
    const QUALIFIED: [&str; 18] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
        "storagemigration",
    ];
    PLAIN.contains(&group)
        || group.strip_suffix(".k8s.io").is_some_and(|stem| QUALIFIED.contains(&stem))
}

fn starts_pods(group: &str, kind: &str, spec: &Value) -> bool {
    match (group, kind) {
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") | ("", "ReplicationController") => {
            spec["replicas"] != 0
        }
        ("batch", "Job" | "CronJob") => spec["suspend"] != true,
        // An autoscaler may wake a workload that was scaled to zero.
        ("apps", "DaemonSet") | ("", "Pod") | ("autoscaling", "HorizontalPodAutoscaler") => true,
        _ => false,
    }
}
