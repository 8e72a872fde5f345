//! Sorting the source's objects into those that are wanted, left out or undecided.

use std::collections::HashSet;

use trimtab_api::standby::StandbySpec;

use super::SyncPlan;
use crate::{
    Cause,
    object::PVC_KIND,
    standby::{
        family::Family,
        forms::{self, Wanted},
        inventory::{Form, Identity},
        namespace,
        placing::Disposition,
        pods, rewrite,
        source::Collection,
    },
};

/// The objects of a collection, by what becomes of them.
#[derive(Default)]
pub struct Sorted<'a> {
    pub wanted: Vec<Wanted>,
    /// The position in the collection of each that is wanted.
    pub placed: Vec<usize>,
    pub unplaced: Vec<(usize, Option<Cause>)>,
    pub left_out: HashSet<&'a Identity>,
}

impl SyncPlan {
    pub(super) fn sort<'a>(
        &mut self,
        family: &Family<'a>,
        dispositions: Vec<Disposition>,
    ) -> Sorted<'a> {
        let (objects, ready) = (family.objects, pods::serving_without_replicas(family));
        let all_claims: Vec<_> = objects.iter().filter(|it| it.identity.is("", PVC_KIND)).collect();
        let mut sorted = Sorted::default();
        for (position, (collected, disposition)) in objects.iter().zip(dispositions).enumerate() {
            if disposition == Disposition::Recreated && collected.identity.is("", "ServiceAccount")
            {
                self.accounts_made_later.insert(collected.identity.clone());
            }
            let placed = match disposition {
                Disposition::Recreated | Disposition::Skipped => {
                    self.status.skipped += 1;
                    if !collected.is_being_deleted() {
                        sorted.left_out.insert(&collected.identity);
                    }
                    continue;
                }
                Disposition::Placed(placement, object) => {
                    forms::wanted(collected, &placement, object, &all_claims, self.form_rules())
                        .map_err(Some)
                }
                Disposition::Undecided(cause) => Err(cause),
            };
            match placed {
                Ok(mut one) => {
                    one.entry.was_ready =
                        one.entry.form == Form::Stashed && ready.contains(&position);
                    self.status.skipped += i64::from(!one.has_stand_in());
                    sorted.wanted.push(one);
                    sorted.placed.push(position);
                }
                Err(cause) => {
                    if let Some(cause) = &cause {
                        self.findings.note(&collected.identity, cause);
                    }
                    sorted.unplaced.push((position, cause));
                }
            }
        }
        sorted
    }

    /// `going` are the objects that go to the standby, or may.
    pub(super) fn note_unused_patches(
        &mut self,
        spec: &StandbySpec,
        collection: &Collection,
        going: Vec<&Identity>,
    ) {
        // A gap may hide the object that a patch is for.
        let Some(rules) = spec.rewrite.as_ref().filter(|_| collection.gaps.is_empty()) else {
            return;
        };
        let namespaces: Vec<_> = collection.namespaces.iter().map(namespace::identity).collect();
        let all: Vec<_> = going.into_iter().chain(&namespaces).collect();
        for (patch, cause) in rewrite::unused_patches(rules, &all) {
            self.findings.note(&patch, &cause);
        }
    }
}
