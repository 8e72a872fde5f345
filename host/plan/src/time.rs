//! Times, as Kubernetes and plugins each write them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use trimtab_decision::Timestamp;

/// A time from a Kubernetes object, in the form that plans and plugins use.
pub fn timestamp(time: &Time) -> Timestamp {
    Timestamp(time.0.as_second())
}

/// The opposite of [`timestamp`].
pub fn time(timestamp: Timestamp) -> Time {
    Time(jiff::Timestamp::from_second(timestamp.0).unwrap_or_default())
}

/// The earlier of two times, where None means never.
pub fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}
