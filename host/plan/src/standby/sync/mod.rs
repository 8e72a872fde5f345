//! The plan of one sync. Its later steps need the results of earlier writes, so it has phases:
//!
//! 1. [`check_destination`] and [`check_source`] refuse a standby that must not be written to.
//! 2. [`loss::review`](super::loss::review) holds back each namespace that has lost its content.
//! 3. [`SyncPlan::new`] works out what is wanted, and the entries that the inventory should have.
//! 4. That [inventory](SyncPlan::inventory) is saved before any object is written, so that activation
//!    knows every stash and every change (`stale.rs`) however the sync is cut short.
//! 5. Each wanted object is written if it differs (`copy.rs`), or else made again (`recreate.rs`).
//! 6. What has left the source is deleted (`prune.rs`), or in the end forgotten (`forget.rs`).
//! 7. The inventory is saved again, and [`SyncPlan::finish`] reports.

mod copy;
mod entries;
mod forget;
mod prune;
mod recreate;
mod slot;
mod sort;
mod stale;
mod template;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kube_core::ResourceExt;
use trimtab_api::{
    DecidedBy, Reason, Standby,
    standby::{Claims, StandbyStatus},
};
use trimtab_decision::Timestamp;

pub(super) use self::copy::create;
use self::sort::Sorted;
pub use self::{
    recreate::Recreation,
    slot::{Occupant, Slot},
};
use super::{
    adopt::Adoption,
    family::Family,
    forms::{FormRules, Wanted},
    inventory::{Entry, EntryKey, FORMAT, Identity, Inventory, StandbyState, owner_label},
    placing::Disposition,
    pods,
    source::Collection,
    status::{Findings, PROBLEMS_NAMED, SyncReport},
    stored::StoredInventory,
};
use crate::{Cause, time};

/// Refuses a destination that is the source. A cluster's ID is the UID of its kube-system namespace.
pub fn check_destination(source_id: &str, destination_id: &str) -> Result<(), Cause> {
    if source_id == destination_id {
        let message = "the destination is this same cluster";
        return Err(Cause::new(Reason::DestinationIsSource, message));
    }
    Ok(())
}

/// Refuses a standby that another cluster filled. Otherwise a source that was rebuilt empty would
/// prune the only copy.
pub fn check_source(source_id: &str, stored: &StoredInventory) -> Result<(), Cause> {
    if stored.exists() && stored.inventory().source != source_id {
        let message = "the standby was filled from another cluster, and may be serving; see the runbook to take it over";
        return Err(Cause::new(Reason::AnotherSource, message));
    }
    Ok(())
}

/// What came of asking the plugin about a collection.
#[derive(Debug)]
pub struct Placements {
    /// One for each object of the collection, in its order.
    pub dispositions: Vec<Disposition>,
    /// What made the latest decision.
    pub decided_by: Option<DecidedBy>,
    /// False if no plugin could be asked about some object, as when the policy has not loaded.
    pub was_always_asked: bool,
}

/// One sync in progress, with the inventory and the status as they stand so far.
#[derive(Debug)]
pub struct SyncPlan {
    /// The value of the label that marks this Standby's objects.
    owner: String,
    source_id: String,
    claims: Claims,
    gaps: Vec<String>,
    wants_pruning: bool,
    may_prune: bool,
    adoption: Option<Adoption>,
    /// The inventory as it was before this sync.
    recorded: Inventory,
    entries: BTreeMap<EntryKey, Entry>,
    uncopied: BTreeMap<String, String>,
    /// The entries of which an activation may have left something running.
    may_be_running: HashSet<EntryKey>,
    /// The ServiceAccounts that are left out because their owners make them again.
    pub accounts_made_later: BTreeSet<Identity>,
    status: StandbyStatus,
    /// A problem with one object goes here, and the sync goes on.
    pub findings: Findings,
}

impl SyncPlan {
    /// Returns the plan, and what is wanted, in the order to write it in.
    pub fn new(
        standby: &Standby,
        source_id: &str,
        recorded: Inventory,
        collection: &Collection,
        placements: Placements,
    ) -> (Self, Vec<Wanted>) {
        let (spec, Collection { objects, gaps, .. }) = (&standby.spec, collection);
        let old = standby.status.clone().unwrap_or_default();
        let mut plan = Self {
            owner: owner_label(&standby.name_any()),
            source_id: source_id.into(),
            claims: spec.claims,
            gaps: gaps.iter().take(PROBLEMS_NAMED).map(ToString::to_string).collect(),
            wants_pruning: spec.prune,
            may_prune: spec.prune && gaps.is_empty() && placements.was_always_asked,
            adoption: None,
            recorded,
            entries: BTreeMap::new(),
            uncopied: BTreeMap::new(),
            may_be_running: HashSet::new(),
            accounts_made_later: BTreeSet::new(),
            status: StandbyStatus {
                last_complete_sync: old.last_complete_sync,
                conditions: old.conditions,
                decided_by: placements.decided_by,
                ..StandbyStatus::default()
            },
            findings: Findings::default(),
        };
        let family = Family::new(objects);
        let Sorted { mut wanted, placed, unplaced, left_out } =
            plan.sort(&family, placements.dispositions);
        let undecided: HashSet<_> = unplaced.iter().map(|(it, _)| &objects[*it].identity).collect();
        for gap in gaps {
            plan.findings.note(gap, &gap.cause);
        }
        let going = wanted.iter().map(|one| &one.entry.identity).chain(undecided.iter().copied());
        plan.note_unused_patches(spec, collection, going.collect());

        let orphaned = pods::orphaned_settings(collection);
        let is_unknown = |identity: &Identity| {
            undecided.contains(identity)
                || orphaned.contains(identity)
                || gaps.iter().any(|gap| gap.covers(identity))
        };
        plan.entries = entries::merge(&plan.recorded.entries, &wanted, &left_out, is_unknown);

        let source = (collection, &family);
        for one in &wanted {
            plan.mark_if_changed(one);
        }
        for (position, cause) in &unplaced {
            plan.judge_unplaced(spec, source, *position, cause.as_ref());
        }
        plan.note_templates(source, &placed, orphaned);

        // Accounts go before their tokens, roles before their bindings, and stashes last.
        wanted.sort_by_key(|Wanted { entry, .. }| {
            (entry.form, !matches!(entry.identity.kind.as_str(), "ServiceAccount" | "Role"))
        });
        (plan, wanted)
    }

    fn form_rules(&self) -> FormRules<'_> {
        FormRules { owner: &self.owner, source_id: &self.source_id, claims: self.claims }
    }

    /// The inventory that the standby should have at this point of the sync.
    pub fn inventory(&self) -> Inventory {
        Inventory {
            format: FORMAT,
            state: StandbyState::Dormant,
            source: self.source_id.clone(),
            claims: self.claims,
            gaps: self.gaps.clone(),
            namespaces: self.recorded.namespaces.clone(),
            uncopied: self.uncopied.clone(),
            used_claims: self.recorded.used_claims.clone(),
            entries: self.entries.values().cloned().collect(),
        }
    }

    /// Ends a sync that began at `started`.
    pub fn finish(mut self, started: Timestamp) -> SyncReport {
        // An object can change while every count stays the same, and that is worth a new status.
        let has_changed = !self.entries.values().eq(&self.recorded.entries);
        if has_changed && self.findings.failures.is_empty() {
            self.status.last_complete_sync = Some(time::time(started));
        }
        SyncReport::finished(self.status, self.findings)
    }
}
