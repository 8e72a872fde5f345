//! Kubernetes' names and times, as a plugin sees them.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use trimtab_decision::{Meta, Timestamp};

/// kubectl's copy of the whole object, secrets and all.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn meta(object: &ObjectMeta) -> Meta {
    let annotations = object.annotations.iter().flatten().filter(|(key, _)| *key != LAST_APPLIED);
    Meta {
        name: object.name.clone().unwrap_or_default(),
        namespace: object.namespace.clone().unwrap_or_default(),
        labels: object.labels.clone().into_iter().flatten().collect(),
        annotations: annotations.map(|(key, value)| (key, value.clone())).collect(),
        created: object.creation_timestamp.as_ref().map(timestamp).unwrap_or_default(),
    }
}

pub fn timestamp(time: &Time) -> Timestamp {
    Timestamp(time.0.as_second())
}

pub fn time(timestamp: Timestamp) -> Time {
    Time(jiff::Timestamp::from_second(timestamp.0).unwrap_or_default())
}

/// In whole seconds, as the API server stores it, so that a status compares equal once written.
pub fn now() -> Time {
    time(Timestamp(jiff::Timestamp::now().as_second()))
}

/// `namespace/name`, or the name alone.
pub fn path(object: &ObjectMeta) -> String {
    object.namespace.iter().chain(&object.name).cloned().collect::<Vec<_>>().join("/")
}

/// How long to sleep before looking at the clock again for `time`.
pub fn until(time: Timestamp) -> Duration {
    // Timers do not follow the wall clock when it is set, or across a suspend.
    const LONGEST: Duration = Duration::from_secs(3600);
    let millis =
        time.0.saturating_mul(1000).saturating_sub(jiff::Timestamp::now().as_millisecond());
    Duration::from_millis(millis.try_into().unwrap_or(0)).min(LONGEST)
}
