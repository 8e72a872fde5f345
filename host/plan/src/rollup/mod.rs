//! The rules of a StatusRollup. Each of its three reconcilers has a module, and a part of the status.
//!
//! | Module | From | To |
//! |---|---|---|
//! | [`merge`] | the sources, and a plugin's answer | the conditions and the version |
//! | [`prune`] | `spec.relatedObjects` | the recorded UIDs, deletes, and `Pruned` |
//! | [`mirror`] | the conditions | other objects' statuses, and `Mirrored` |

pub mod merge;
pub mod mirror;
pub mod prune;

use std::time::Duration;

use kube_core::ApiResource;
use trimtab_api::{StatusRollup, rollup::RollupStatus};
use trimtab_decision::Timestamp;

use crate::{conditions::Conditions, effect::Target};

/// What a pass has to report once its writes are done.
#[derive(Clone, Debug, PartialEq)]
pub struct StatusUpdate {
    pub status: RollupStatus,
    /// When to try again what did not work, as no watch need tell when it would.
    pub retry_after: Option<Duration>,
}

/// A resource that an API server serves, as its discovery describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct ServedResource {
    pub resource: ApiResource,
    pub is_namespaced: bool,
    pub has_status_subresource: bool,
}

impl ServedResource {
    /// The place of one of its objects. A namespace that is given for a cluster-scoped one is ignored.
    fn target(&self, secret: Option<&str>, namespace: Option<&str>, name: &str) -> Target {
        let namespace = if self.is_namespaced { namespace } else { None };
        Target { cluster: secret.map(Into::into), ..Target::new(&self.resource, namespace, name) }
    }
}

/// A copy of the rollup's status to edit.
fn status_of(rollup: &StatusRollup) -> RollupStatus {
    rollup.status.clone().unwrap_or_default()
}

/// An editor for the conditions in `status`.
fn conditions_of<'a>(
    rollup: &StatusRollup,
    status: &'a mut RollupStatus,
    now: Timestamp,
) -> Conditions<'a> {
    Conditions { list: &mut status.conditions, generation: rollup.metadata.generation, now }
}

fn remove_condition(status: &mut RollupStatus, type_: &str) {
    status.conditions.retain(|condition| condition.type_ != type_);
}
