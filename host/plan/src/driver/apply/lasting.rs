//! The steps for an object that is kept as its manifest says.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::{Value, json};
use trimtab_api::Reason;

use super::{
    ObjectProgress, PlannedStep, Purpose, WantedObject, changes, merge,
    ownership::{Owners, Reach},
};
use crate::{
    Cause,
    driver::{
        entry,
        manifests::Stage,
        stamp::{Extras, Stamp},
    },
    effect::{Change, Version},
    fingerprint, json,
};

/// How many of an object's hand edits its entry names.
const EDITS_NAMED: usize = 10;

impl WantedObject<'_> {
    pub(super) fn settle_by_watch(&mut self, watched: Option<&DynamicObject>) {
        if self.manifest.hook.is_some() && self.was_written_from_this_manifest() {
            self.progress = ObjectProgress::Applied;
        } else if let Some(watched) = watched
            && fingerprint::kept_fingerprint(watched).is_some_and(|it| self.is_up_to_date(it))
            && self.extras() != Extras::Unexamined
        {
            self.progress = self.progress_of(watched);
        }
    }

    pub(super) fn plan_lasting(&mut self, live: Option<DynamicObject>) -> Option<PlannedStep> {
        let body = self.body(live.as_ref());
        let Some(live) = live else { return Some(self.apply_step(body, None)) };
        if self.is_up_to_date(&fingerprint::fingerprint(&live)) {
            return self.examine_or_settle(&body, live);
        }
        if let Some(cause) = self.conflict_with(&live) {
            return self.settle(ObjectProgress::Failed(cause));
        }
        if self.manifest.is_create_only {
            (self.entry.foreign, self.entry.uid) = (self.is_foreign(Some(&live)), live.uid());
            return self.settle_as(&live, Extras::None);
        }

        let has_just_taken_over = self.steps.last() == Some(&(Purpose::TakeOver, None));
        let mut owners = Owners::of(&live, self.manager());
        if !has_just_taken_over && owners.take_over(&body, self.reach(&live)) {
            let patch = json!({"metadata": {"managedFields": owners.into_entries()}});
            let change = Change::Patch { patch, version: Version::of(&live.metadata) };
            return Some(self.step(Purpose::TakeOver, change, Some(live)));
        }
        Some(self.apply_step(body, Some(live)))
    }

    pub(super) fn conflict_with(&self, live: &DynamicObject) -> Option<Cause> {
        if !self.is_foreign(Some(live)) || self.manifest.stage() != Stage::Registration {
            return None;
        }
        let message = format!("{} belongs to another installer", entry::describe(&self.entry));
        Some(Cause::new(Reason::ForeignDriver, message))
    }

    /// Whose fields an apply over `live` is to remove, besides the host's own.
    pub(super) fn reach(&self, live: &DynamicObject) -> Reach {
        if self.is_foreign(Some(live)) || self.is_outranked {
            Reach::Own
        } else if !entry::has_our_mark(&live.metadata) {
            Reach::Installer
        } else if self.tolerates_edits() {
            Reach::Own
        } else if self.extras() == Extras::None {
            Reach::Kubectl
        } else {
            // It may have been adopted by a release that took nothing over.
            Reach::Installer
        }
    }

    /// A merge patch that does what a takeover and an apply would.
    pub(super) fn merge(&self, live: &DynamicObject, body: &Value, reach: Reach) -> Change {
        let mut owners = Owners::of(live, self.manager());
        owners.take_over(body, reach);
        let patch = merge::patch(&json!(live), body, &owners.ours(), &owners.others());
        Change::Patch { patch, version: Version::of(&live.metadata) }
    }

    pub(super) fn record_apply(&mut self, step: &PlannedStep, written: &DynamicObject) {
        if step.live.is_some() && self.tolerates_edits() {
            // The edits may be others now, so the next step looks again.
            self.settle_as(written, Extras::Unexamined);
            self.progress = ObjectProgress::Pending;
            return;
        }
        // An edit that came just before the apply would otherwise pass for the manifest's.
        let is_edited = matches!(step.effect.change, Change::Apply { .. })
            && !self.manifest.is_create_only
            && self.reach(written) != Reach::Own
            && Owners::of(written, self.manager()).has_hand_edits();
        if is_edited {
            self.entry.applied = None;
        } else {
            self.settle_as(written, Extras::None);
        }
    }

    /// An upgrade of the host changes no object. It only finds out what the next apply would remove.
    fn examine_or_settle(&mut self, body: &Value, live: DynamicObject) -> Option<PlannedStep> {
        if self.extras() != Extras::Unexamined {
            return self.settle(self.progress_of(&live));
        }
        let is_left_alone = self.is_foreign(Some(&live)) || self.is_outranked;
        if is_left_alone || !Owners::of(&live, self.manager()).take_over(body, Reach::Installer) {
            return self.settle_as(&live, Extras::None);
        }
        let change = self.merge(&live, body, Reach::Installer);
        Some(self.step(Purpose::Examine, change, Some(live)))
    }

    /// `cleaned` is the object without its hand edits, or None if the API server refused that.
    pub(super) fn record_examination(
        &mut self,
        step: &PlannedStep,
        cleaned: Option<&DynamicObject>,
    ) {
        let Some(live) = &step.live else { return };
        let edits = cleaned.map(|cleaned| changes::between(live, cleaned));
        if edits.as_ref().is_some_and(Vec::is_empty) {
            self.settle_as(live, Extras::Shared);
            return;
        }
        self.settle_as(live, Extras::Tolerated(self.inputs.manifests_digest.clone()));
        let edits = edits.into_iter().flatten().take(EDITS_NAMED);
        self.entry.hand_edits = edits.map(|edit| edit.field).collect();
    }

    /// Records that `object` is what the manifest gives.
    fn settle_as(&mut self, object: &DynamicObject, extras: Extras) -> Option<PlannedStep> {
        if !matches!(extras, Extras::Tolerated(_)) {
            self.entry.hand_edits.clear();
        }
        let digests = self.recipe.stamp(&fingerprint::fingerprint(object));
        self.entry.applied = Some(Stamp::Applied { digests, extras }.to_string());
        self.settle(self.progress_of(object))
    }

    /// Whether the object with this fingerprint needs no write.
    pub(super) fn is_up_to_date(&self, fingerprint: &str) -> bool {
        let Some(Stamp::Applied { digests, extras }) = self.stamp() else { return false };
        digests == self.recipe.stamp(fingerprint)
            && (self.tolerates_edits() || !matches!(extras, Extras::Tolerated(_)))
    }

    pub fn was_written_from_this_manifest(&self) -> bool {
        matches!(self.stamp(), Some(Stamp::Applied { digests, .. }) if self.recipe.made(&digests))
    }

    /// Hand edits from before the host removed any stay until the manifests change.
    fn tolerates_edits(&self) -> bool {
        match self.extras() {
            Extras::Unexamined => self.was_written_from_this_manifest(),
            Extras::Tolerated(digest) => digest == self.inputs.manifests_digest,
            Extras::Shared | Extras::None => false,
        }
    }

    fn extras(&self) -> Extras {
        match self.stamp() {
            Some(Stamp::Applied { extras, .. }) => extras,
            _ => Extras::None,
        }
    }

    fn progress_of(&self, live: &DynamicObject) -> ObjectProgress {
        let is_established = json::has_condition(&live.data["status"], "Established", "True");
        if self.manifest.kind() == "CustomResourceDefinition" && !is_established {
            let message = format!("waiting for the CRD {} to be established", self.manifest.name());
            return ObjectProgress::Awaited(Cause::new(Reason::Installing, message));
        }
        ObjectProgress::Applied
    }
}
