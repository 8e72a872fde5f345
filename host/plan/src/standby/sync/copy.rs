//! Writing one wanted object to the standby, and trying whether a stash could be activated.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::Reason;

use super::{Occupant, Slot, SyncPlan};
use crate::{
    Cause, Effect,
    effect::{Change, EffectError, Expect, Target, UnknownFields, Version},
    fingerprint::fingerprint,
    inventory::{self, Entry as _},
    object,
    standby::{
        DORMANT, abridged, adopt::Adoption, forms::Wanted, inventory::Form, is_labelled, portable,
    },
};

const FIELD_MANAGER: &str = "trimtab-standby";

impl SyncPlan {
    /// Whether `slot` holds an object that a Standby with `adopt` would take over for `wanted`. The label
    /// does not tell, because an application that was activated still has it.
    pub fn would_adopt(&self, wanted: &Wanted, slot: &Slot) -> bool {
        let recorded = self.entries.get(&wanted.entry.key()).and_then(|entry| entry.uid.as_ref());
        wanted.entry.form != Form::Claim
            && slot.occupant.as_ref().is_some_and(|live| live.metadata.uid.as_ref() != recorded)
    }

    /// Whether a first sync finds in `slot`, that of the object's own name, part of an activated standby
    /// whose inventory has been deleted. It may be serving.
    pub fn is_awake_without_inventory(&self, wanted: &Wanted, slot: &Slot) -> bool {
        self.is_left_from_earlier(slot)
            && slot.occupant.as_ref().is_some_and(|live| match wanted.entry.form {
                Form::Suspended => !live.has_annotation(DORMANT),
                Form::Stashed => live.is_unstashed(),
                Form::Copied | Form::Claim => false,
            })
    }

    /// Whether a first sync finds in `slot` an object that this Standby's name has been put on before.
    pub fn is_left_from_earlier(&self, slot: &Slot) -> bool {
        slot.occupant.as_ref().is_some_and(|live| is_labelled(&live.metadata, &self.owner))
    }

    /// Takes the claim in `slot` for used. The inventory that would have told has been deleted.
    pub fn distrust_claim(&mut self, slot: Slot) {
        self.recorded.used_claims.extend(slot.occupant.and_then(|live| live.metadata.uid));
    }

    /// Lets the sync write over what it did not put there. Each slot must have been read before the
    /// check that gave the `adoption`, so that the write fails if someone has started the object since.
    pub fn allow(&mut self, adoption: Adoption) {
        self.adoption = Some(adoption);
    }

    /// Whether the stand-in of `wanted` has to be written into `slot`. It is a conflict if the slot holds
    /// an object that this Standby did not put there, and may not adopt.
    pub fn needs_copy(&self, wanted: &Wanted, slot: &Slot) -> Result<bool, Cause> {
        let (Some(entry), Some(recipe)) = (self.entries.get(&wanted.entry.key()), &wanted.recipe)
        else {
            return Ok(false);
        };
        let Some(Occupant { metadata, fingerprint, .. }) = &slot.occupant else { return Ok(true) };
        if entry.form == Form::Claim
            || inventory::is_up_to_date(entry.applied.as_deref(), recipe, fingerprint)
        {
            return Ok(false);
        }
        let may_take = match &self.adoption {
            Some(adoption) => {
                metadata.uid.as_ref().is_some_and(|it| !adoption.excluded.contains(it))
            }
            None => is_labelled(metadata, &self.owner),
        };
        if !may_take && metadata.uid != entry.uid && !entry.identity.is_default_account() {
            return Err(conflict(&format!("a {} {}", slot.target.resource.kind, slot.target.name)));
        }
        Ok(true)
    }

    /// The write that puts the stand-in of `wanted` into `slot`, unless it [needs none](Self::needs_copy).
    pub fn plan_copy(&self, wanted: &Wanted, slot: Slot) -> Result<Option<Effect>, Cause> {
        if !self.needs_copy(wanted, &slot)? {
            return Ok(None);
        }
        let Some(body) = &wanted.body else { return Err(abridged::unread()) };
        let Slot { target, occupant } = slot;
        let change = match occupant {
            None => return Ok(Some(create(target, body))),
            Some(live) if is_filled_in_by_kubernetes(body) => {
                let expect = Expect::Unchanged(Version::of(&live.metadata));
                Change::Apply { object: body.clone(), expect, force: true }
            }
            // Unlike an apply, a replace also takes out fields that someone added.
            Some(live) => Change::Replace {
                object: replacing(body, &live),
                version: Version::of(&live.metadata),
                unknown_fields: UnknownFields::Drop,
            },
        };
        Ok(Some(Effect::new(target, change).managed_by(FIELD_MANAGER)))
    }

    /// Takes note that the stand-in is in place. `written` is None if it needed no write.
    pub fn record_copy(&mut self, wanted: &Wanted, written: Option<&DynamicObject>) {
        let mut applied = None;
        if let Some(written) = written
            && let Some(recipe) = &wanted.recipe
        {
            applied = Some((written.uid(), recipe.stamp(&fingerprint(written))));
        }
        let Some(entry) = self.entries.get_mut(&wanted.entry.key()) else { return };
        if let Some((uid, stamp)) = applied {
            entry.uid = uid;
            entry.applied = Some(stamp);
        }
        entry.pending = false;
        entry.stale = None;
        // From now on an earlier stash is refused.
        entry.digests.clone_from(&wanted.entry.digests);
        match entry.form {
            Form::Copied | Form::Claim => self.status.copied += 1,
            Form::Suspended => self.status.suspended += 1,
            Form::Stashed => self.status.stashed += 1,
        }
    }

    /// The write that activation would make for a stash. A sync sends it as a dry run, so that a flaw
    /// shows now and not in the disaster. `slot` is that of the stashed object's own name.
    pub fn plan_dry_run(&self, wanted: &Wanted, slot: Slot) -> Result<Option<Effect>, Cause> {
        let Some(stashed) = &wanted.stashed else { return Ok(None) };
        let unknown_fields = UnknownFields::Refuse;
        let change = match slot.occupant {
            None => Change::Create { object: stashed.clone(), unknown_fields },
            Some(live) if !is_labelled(&live.metadata, &self.owner) => {
                return Err(conflict("an object of this name"));
            }
            // An earlier activation left it. A Pod or a Job cannot be changed, only made again.
            Some(_) if object::is_built_in(&wanted.entry.identity.group) => return Ok(None),
            Some(live) => Change::Replace {
                object: portable::replacing(stashed, &live.metadata),
                version: Version::of(&live.metadata),
                unknown_fields,
            },
        };
        Ok(Some(Effect::new(slot.target, change)))
    }
}

impl Wanted {
    /// What the status says if the write from [`SyncPlan::plan_copy`] fails.
    pub fn copy_failure(&self, error: &EffectError) -> Cause {
        let reason =
            if error.code() == Some(403) { Reason::Forbidden } else { Reason::WriteFailed };
        let body = self.body.as_ref().unwrap_or(&Value::Null);
        Cause::new(reason, portable::scrub(&self.entry.identity, body, &error.to_string()))
    }

    /// What the status says if the dry run from [`SyncPlan::plan_dry_run`] fails.
    pub fn dry_run_failure(error: &EffectError) -> Cause {
        let message = format!("it is stashed, but the standby would refuse it: {error}");
        Cause::new(Reason::Invalid, message)
    }
}

/// The write that makes a stand-in where there is none.
pub fn create(target: Target, body: &Value) -> Effect {
    let change = Change::Apply { object: body.clone(), expect: Expect::Absent, force: true };
    Effect::new(target, change).managed_by(FIELD_MANAGER)
}

/// `body` in the place of `live`. A load balancer keeps the address that it was given on this site.
fn replacing(body: &Value, live: &Occupant) -> Value {
    let mut object = portable::replacing(body, &live.metadata);
    if let Some(address) = &live.load_balancer_ip
        && object["spec"]["type"] == "LoadBalancer"
        && object["spec"]["loadBalancerIP"].is_null()
    {
        object["spec"]["loadBalancerIP"] = address.as_str().into();
    }
    object
}

/// Whether the standby adds to such an object, so that a replace would break it.
fn is_filled_in_by_kubernetes(body: &Value) -> bool {
    body["kind"] == "ServiceAccount"
        || body["kind"] == "Job"
        || body["type"] == "kubernetes.io/service-account-token"
}

pub(super) fn conflict(what: &str) -> Cause {
    Cause::new(Reason::Conflict, format!("the standby has {what} that trimtab did not put there"))
}
