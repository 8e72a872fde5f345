//! The guards of every delete that a plan asks for.
//!
//! 1. An object that holds data is never deleted.
//! 2. Data that the object owns is detached first, by [`cascade`].
//! 3. The request names the UID, so it cannot hit a later object of the same name.

use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject},
};
use trimtab_api::Reason;
use trimtab_plan::{
    Cause,
    effect::{Dependents, Done, EffectError, EffectResult, Target},
    object::{self, ObjectId},
};

use super::{
    cascade::{self, DataCheck},
    write,
};
use crate::error::effect_error;

/// A delete that has passed its guards. Only [`clear`] makes one.
pub struct Cleared {
    api: Api<DynamicObject>,
    id: ObjectId,
    params: DeleteParams,
    warning: Option<Cause>,
}

/// Makes it safe to delete the target, or says why it is kept.
pub async fn clear(
    client: &Client,
    target: &Target,
    uid: &str,
    dependents: &Dependents,
) -> Result<Cleared, Cause> {
    let (id, resource) = (id_of(target, uid), &target.resource);
    if object::holds_data(&resource.group, &resource.plural) {
        return Err(Cause::new(Reason::ClaimsAtRisk, format!("{id} is kept: it holds data")));
    }

    let check = match dependents {
        Dependents::NotChecked => DataCheck::Safe(None),
        Dependents::DetachDataOrOrphan { forbidden: Some(cause) } => {
            DataCheck::Forbidden(cause.clone())
        }
        Dependents::DetachData | Dependents::DetachDataOrOrphan { forbidden: None } => {
            cascade::protect_data(client, &id).await?
        }
    };
    let may_orphan = matches!(dependents, Dependents::DetachDataOrOrphan { .. });
    let (params, warning) = match check {
        DataCheck::Safe(warning) => (DeleteParams::background(), warning),
        // Otherwise one database operator that the host may not read would stop all pruning.
        DataCheck::Forbidden(cause) if may_orphan && can_go_alone(target) => {
            let message = format!("{id} leaves behind whatever it owned: the host {cause}");
            (DeleteParams::orphan(), Some(Cause::new(Reason::ClaimsUnchecked, message)))
        }
        DataCheck::Forbidden(cause) => return Err(kept_unchecked(&id, cause)),
    };
    let api = match &target.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    };
    Ok(Cleared { api, id, params, warning })
}

impl Cleared {
    pub async fn delete(self) -> EffectResult {
        let Self { api, id, params, warning } = self;
        let deleted = write::delete_with(&api, &id.name, Some(id.uid), params).await;
        let existed = deleted.map_err(|error| effect_error(&error))?;
        Ok(Done { written: None, was_gone: !existed, warning })
    }
}

/// The second guard alone, for a StatefulSet that is about to be scaled down.
pub async fn detach_data(client: &Client, target: &Target, uid: &str) -> EffectResult {
    let id = id_of(target, uid);
    match cascade::protect_data(client, &id).await.map_err(EffectError::NotSent)? {
        DataCheck::Safe(warning) => Ok(Done { warning, ..Done::default() }),
        DataCheck::Forbidden(cause) => Err(EffectError::NotSent(kept_unchecked(&id, cause))),
    }
}

fn id_of(target: &Target, uid: &str) -> ObjectId {
    ObjectId {
        api_version: target.resource.api_version.clone(),
        kind: target.resource.kind.clone(),
        namespace: target.namespace.clone(),
        name: target.name.clone(),
        uid: uid.into(),
    }
}

/// Whether the object can go and leave whatever it owns. One whose dependents a controller makes
/// cannot: its pods would go on running.
fn can_go_alone(target: &Target) -> bool {
    let (group, kind) = (target.resource.group.as_str(), target.resource.kind.as_str());
    let has_controller = matches!(
        (group, kind),
        ("apps" | "batch", _) | ("", "Pod" | "ReplicationController" | "Service")
    );
    object::is_built_in(group) && !has_controller
}

fn kept_unchecked(id: &ObjectId, forbidden: Cause) -> Cause {
    let message = format!("{id} is kept: it may own data, and the host {forbidden}");
    Cause::new(forbidden.reason, message)
}
