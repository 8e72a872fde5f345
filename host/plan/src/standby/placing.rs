//! Which objects the plugin is asked about, in what order, and what it is shown.
//!
//! An object follows its controller, so owners are settled before what they control.

use std::{collections::HashMap, iter, vec};

use kube_core::ResourceExt;
use serde_json::Value;
use trimtab_api::{Reason, Standby};
use trimtab_decision::{
    Checked,
    placement::{self, COPY_KINDS, Placement, StandbyPlacement},
};

use super::{
    inventory::Identity,
    portable,
    source::{Collected, Collection},
};
use crate::{
    Cause,
    json::{is_cut, items},
    metadata,
};

/// How far a chain of owners is followed. Owner references can form a loop.
const DEEPEST_OWNER: usize = 16;

/// What a sync does with one object of the source.
#[derive(Clone, Debug, PartialEq)]
pub enum Disposition {
    /// It goes to the standby. The value is the object in its portable form.
    Placed(Placement, Value),
    /// It is left out, because an owner that is not left out makes it again.
    Recreated,
    /// It is left out, and so is whatever it controls.
    Skipped,
    /// Whatever the standby has of it stays as it is. There is no cause if the fault lies with its
    /// owner, or with a gap that may hide its owner.
    Undecided(Option<Cause>),
}

/// What controls an object.
#[derive(Clone, Copy)]
enum ControlledBy {
    Nothing,
    /// The object at this position in the collection.
    Collected(usize),
    NotCollected,
}

/// An object that the plugin must place.
pub struct PlacementQuestion {
    pub identity: Identity,
    position: usize,
    portable: Value,
}

/// Settles the [`Disposition`] of each object of a collection. Answer each question before taking
/// the next, because the answer for an owner decides what is asked about its dependents.
pub struct Placer<'a> {
    standby: &'a Standby,
    collection: &'a Collection,
    controllers: Vec<ControlledBy>,
    /// The positions of the objects that are still to be settled, with owners first.
    pending: vec::IntoIter<usize>,
    dispositions: Vec<Disposition>,
}

impl<'a> Placer<'a> {
    pub fn new(standby: &'a Standby, collection: &'a Collection) -> Self {
        let controllers = controllers(&collection.objects);
        let owner_of = |position: &usize| match controllers[*position] {
            ControlledBy::Collected(owner) => Some(owner),
            ControlledBy::Nothing | ControlledBy::NotCollected => None,
        };
        let mut order: Vec<_> = (0..controllers.len()).collect();
        order.sort_by_cached_key(|position| {
            iter::successors(Some(*position), owner_of).take(DEEPEST_OWNER).count()
        });
        let dispositions = vec![Disposition::Undecided(None); order.len()];
        Self { standby, collection, controllers, pending: order.into_iter(), dispositions }
    }

    /// The next object that needs the plugin, with the request to send. Those before it that need
    /// none are settled on the way.
    pub fn next_question(&mut self) -> Option<(PlacementQuestion, placement::Request)> {
        while let Some(position) = self.pending.next() {
            if let Some(disposition) = self.without_asking(position) {
                self.dispositions[position] = disposition;
                continue;
            }
            let portable = portable::strip(&self.collection.objects[position]);
            if is_cut(&portable) {
                let message = "it is nested too deeply to be copied whole";
                let cause = Cause::new(Reason::NestedTooDeeply, message);
                self.dispositions[position] = Disposition::Undecided(Some(cause));
                continue;
            }
            let request = self.request(position, &portable);
            let identity = self.collection.objects[position].identity.clone();
            return Some((PlacementQuestion { identity, position, portable }, request));
        }
        None
    }

    /// Takes the plugin's answer, or the reason why there is none.
    pub fn record_answer(
        &mut self,
        question: PlacementQuestion,
        answer: Result<&Checked<StandbyPlacement>, &Cause>,
    ) {
        let is_owned = matches!(self.controllers[question.position], ControlledBy::Collected(_));
        self.dispositions[question.position] = match answer.map(|answer| &answer.placement) {
            Ok(Placement::Skip) if is_owned => Disposition::Recreated,
            Ok(Placement::Skip) => Disposition::Skipped,
            Ok(placement) => Disposition::Placed(placement.clone(), question.portable),
            Err(cause) => Disposition::Undecided(Some(cause.clone())),
        };
    }

    /// The disposition of each object, in the order of the collection.
    pub fn finish(self) -> Vec<Disposition> {
        self.dispositions
    }

    /// The disposition that follows from the Standby's spec, the object's state or its owner.
    fn without_asking(&self, position: usize) -> Option<Disposition> {
        let collected = &self.collection.objects[position];
        let labels = collected.object.labels();
        let mut excluding = self.standby.spec.exclude_labels.iter();
        if excluding.any(|(key, value)| labels.get(key) == Some(value)) || is_finished(collected) {
            return Some(Disposition::Skipped);
        }
        match self.controllers[position] {
            ControlledBy::Collected(owner) => match self.dispositions[owner] {
                Disposition::Skipped => Some(Disposition::Skipped),
                Disposition::Undecided(_) => Some(Disposition::Undecided(None)),
                Disposition::Placed(..) | Disposition::Recreated => None,
            },
            ControlledBy::NotCollected if !self.collection.gaps.is_empty() => {
                Some(Disposition::Undecided(None))
            }
            ControlledBy::NotCollected | ControlledBy::Nothing => None,
        }
    }

    fn request(&self, position: usize, portable: &Value) -> placement::Request {
        let all = &self.collection.objects;
        let Collected { identity, object } = &all[position];
        let owner = match self.controllers[position] {
            ControlledBy::Collected(owner) => Some(all[owner].identity.qualified_kind()),
            ControlledBy::Nothing | ControlledBy::NotCollected => None,
        };
        let shown = portable::redact(identity, portable);
        let mut meta =
            metadata::meta(&serde_json::from_value(shown["metadata"].clone()).unwrap_or_default());
        meta.created = metadata::meta(&object.metadata).created;

        let mut request = placement::Request {
            context: Default::default(),
            standby: metadata::meta(&self.standby.metadata),
            object: placement::Object {
                group: identity.group.clone(),
                kind: identity.kind.clone(),
                meta,
                owner,
                manifest: shown.into(),
            },
        };
        let copy_kinds = self.standby.spec.copy_kinds.join(",");
        request.context.extra = [(COPY_KINDS, copy_kinds)].into_iter().collect();
        request
    }
}

/// What controls each of `all`.
fn controllers(all: &[Collected]) -> Vec<ControlledBy> {
    let mut by_uid = HashMap::new();
    for (position, collected) in all.iter().enumerate() {
        if let Some(uid) = &collected.object.metadata.uid {
            by_uid.insert(uid, position);
        }
    }
    let controller_of = |Collected { identity, object }: &Collected| {
        if identity.is("", "Endpoints") {
            let service = all.iter().position(|other| keeps_endpoints(other, identity));
            return service.map_or(ControlledBy::Nothing, ControlledBy::Collected);
        }
        let mut owners = object.owner_references().iter();
        let Some(owner) = owners.find(|owner| owner.controller == Some(true)) else {
            return ControlledBy::Nothing;
        };
        by_uid.get(&owner.uid).copied().map_or(ControlledBy::NotCollected, ControlledBy::Collected)
    };
    all.iter().map(controller_of).collect()
}

/// Kubernetes keeps the Endpoints of a Service with a selector, and gives them no owner reference.
fn keeps_endpoints(Collected { identity, object }: &Collected, endpoints: &Identity) -> bool {
    identity.is("", "Service")
        && identity.namespace == endpoints.namespace
        && identity.name == endpoints.name
        && object.data["spec"]["selector"].is_object()
}

/// Whether the object has ended or is being deleted. A plugin sees no status, so it could not tell.
fn is_finished(Collected { identity, object }: &Collected) -> bool {
    let status = &object.data["status"];
    let has_ended = |condition: &Value| {
        (condition["type"] == "Complete" || condition["type"] == "Failed")
            && condition["status"] == "True"
    };
    object.metadata.deletion_timestamp.is_some()
        || (identity.is("batch", "Job") && items(&status["conditions"]).any(has_ended))
        || (identity.is("", "Pod")
            && (status["phase"] == "Succeeded" || status["phase"] == "Failed"))
}
