//! Helm's hooks, which `helm template` prints among the other manifests.

use serde_json::Value;

use super::manifests::Stage;
use crate::{json::str_or_empty, object::group_of};

/// The annotation that lists a hook's events.
pub const HOOK: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
/// The first of these that a hook has gives its stage. It is one object and has one stage, and a hook
/// that follows an install cannot work before the first one.
const EVENTS: [(&str, Stage); 4] = [
    ("pre-install", Stage::PreHooks),
    ("post-install", Stage::PostHooks),
    ("pre-upgrade", Stage::PreHooks),
    ("post-upgrade", Stage::PostHooks),
];

/// An install or upgrade hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hook {
    pub stage: Stage,
    /// The lightest of a stage goes first.
    pub weight: i64,
}

impl Hook {
    /// None for an ordinary object. An error says why the object is never applied.
    pub(super) fn of(object: &Value) -> Result<Option<Self>, String> {
        let annotations = &object["metadata"]["annotations"];
        let Some(listed) = annotations[HOOK].as_str() else { return Ok(None) };
        let has = |event: &str| listed.split(',').any(|it| it.trim().eq_ignore_ascii_case(event));
        // Helm 2's way to put a CRD first.
        if has("crd-install") {
            return Ok(None);
        }
        let Some(&(_, stage)) = EVENTS.iter().find(|(event, _)| has(event)) else {
            return Err(format!("it is a {listed} hook"));
        };
        // Charts make hooks of these only to order them, and a driver needs them for good.
        let group = group_of(str_or_empty(&object["apiVersion"]));
        let by_kind = Stage::of(group, str_or_empty(&object["kind"]));
        if matches!(by_kind, Stage::Foundations | Stage::Registration) {
            return Ok(None);
        }
        let weight = str_or_empty(&annotations[WEIGHT]).trim().parse().unwrap_or(0);
        Ok(Some(Self { stage, weight }))
    }
}
