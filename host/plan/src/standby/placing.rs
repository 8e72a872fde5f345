//! Which objects the plugin is asked about, in what order, and what it is shown.
//!
//! An object follows its controller, so owners are settled before what they control.

use std::vec;

use serde_json::Value;
use trimtab_api::Standby;
use trimtab_decision::{
    Checked,
    placement::{self, COPY_KINDS, Placement, StandbyPlacement},
};

use super::{
    family::{ControlledBy, Family},
    finished,
    inventory::Identity,
    portable,
    prepare::prepare,
    source::{Collected, Collection},
};
use crate::{Cause, metadata};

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
    family: Family<'a>,
    /// The positions of the objects that are still to be settled, with owners first.
    pending: vec::IntoIter<usize>,
    dispositions: Vec<Disposition>,
}

impl<'a> Placer<'a> {
    pub fn new(standby: &'a Standby, collection: &'a Collection) -> Self {
        let family = Family::new(&collection.objects);
        let mut order: Vec<_> = (0..collection.objects.len()).collect();
        order.sort_by_cached_key(|position| family.lineage(*position).count());
        let dispositions = vec![Disposition::Undecided(None); order.len()];
        Self { standby, collection, family, pending: order.into_iter(), dispositions }
    }

    /// The next object that needs the plugin, with the request to send. Those before it that need
    /// none are settled on the way.
    pub fn next_question(&mut self) -> Option<(PlacementQuestion, placement::Request)> {
        while let Some(position) = self.pending.next() {
            if let Some(disposition) = self.without_asking(position) {
                self.dispositions[position] = disposition;
                continue;
            }
            let prepared =
                prepare(&self.standby.spec, &self.family, &self.collection.gaps, position);
            let portable = match prepared {
                Ok(portable) => portable,
                Err(cause) => {
                    self.dispositions[position] = Disposition::Undecided(Some(cause));
                    continue;
                }
            };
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
        let is_owned =
            matches!(self.family.controller(question.position), ControlledBy::Collected(_));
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
        let is_excluded = self.collection.objects[position].is_excluded_by(&self.standby.spec);
        if is_excluded || finished::has_nothing_left_to_run(&self.family, position) {
            return Some(Disposition::Skipped);
        }
        match self.family.controller(position) {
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
        let Collected { identity, object, .. } = &all[position];
        let owner = match self.family.controller(position) {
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
