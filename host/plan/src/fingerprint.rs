//! What shared watches keep of an object. They hold whole namespaces, Secrets among them.

use kube_core::DynamicObject;
use serde_json::{Value, json};

use crate::hash;

const FINGERPRINT: &str = "fingerprint";
/// Enough to judge health, to follow a Job, and to tell a cluster's platform.
const KEPT: [&str; 10] = [
    "/spec/replicas",
    "/spec/paused",
    "/spec/selector",
    "/spec/updateStrategy",
    "/spec/providerID",
    "/spec/type",
    "/spec/parentRefs",
    "/spec/ttlSecondsAfterFinished",
    "/spec/template/metadata/labels",
    "/spec/template/metadata/annotations",
];
/// The bulk of a node's status.
const BULKY: &str = "images";

pub fn trim(mut object: DynamicObject) -> DynamicObject {
    let mut slim = json!({FINGERPRINT: fingerprint(&object)});
    for path in KEPT.into_iter().chain(["/status"]) {
        if let Some(value) = object.data.pointer_mut(path) {
            *path.split('/').skip(1).fold(&mut slim, |place, key| &mut place[key]) = value.take();
        }
    }
    if let Some(Value::Object(status)) = slim.get_mut("status") {
        status.remove(BULKY);
    }
    object.data = slim;
    object
}

/// Differs whenever anything that an apply could set has changed. The UID salts it, as it covers
/// the values of Secrets and is kept in statuses.
pub fn fingerprint(object: &DynamicObject) -> String {
    let content = object.data.as_object().into_iter().flatten().filter(|(key, _)| *key != "status");
    let annotations = object
        .metadata
        .annotations
        .iter()
        .flatten()
        .filter(|(key, _)| *key != crate::metadata::LAST_APPLIED);
    let labels = object.metadata.labels.iter().flatten();
    let whole = json!([
        object.metadata.uid,
        Vec::from_iter(labels),
        Vec::from_iter(annotations),
        Vec::from_iter(content)
    ]);
    hash::short(&whole.to_string(), 16)
}

/// What an object was written from. With its fingerprint, that tells whether to write it again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recipe(String);

impl Recipe {
    pub fn of(text: &str) -> Self {
        Self(hash::short(text, 16))
    }

    /// The recipe and the fingerprint of what came of it, as inventories store them.
    pub fn stamp(&self, fingerprint: &str) -> String {
        format!("{}-{fingerprint}", self.0)
    }

    /// Whether `stamp` is one of this recipe's, whatever came of it.
    pub fn made(&self, stamp: &str) -> bool {
        stamp.split_once('-').is_some_and(|(recipe, _)| recipe == self.0)
    }
}

/// Whether the object with this `fingerprint` is the one that `stamp` was made of.
pub fn is_as_stamped(stamp: &str, fingerprint: &str) -> bool {
    stamp.split_once('-').is_some_and(|(_, stamped)| stamped == fingerprint)
}

/// The [`fingerprint`] of an object that has been trimmed.
pub fn kept_fingerprint(object: &DynamicObject) -> Option<&str> {
    object.data[FINGERPRINT].as_str()
}
