//! Recording the changes that a sync saw and could not write, so that activation does not start an
//! object as it used to be. A failure alone makes nothing stale: the object must have changed.

use kube_core::ResourceExt;
use trimtab_api::{Reason, standby::StandbySpec};
use trimtab_decision::text;

use super::SyncPlan;
use crate::{
    Cause,
    effect::EffectError,
    inventory::Entry as _,
    standby::{
        family::Family,
        forms::{self, Wanted},
        inventory::{Entry, Form},
        prepare::prepare,
        source::{Collected, Collection},
        status::PROBLEMS_NAMED,
    },
};

/// How much of the reason an entry keeps. The heartbeat has all of it.
const WHY_BYTES: usize = 256;

impl SyncPlan {
    /// Marks the entry if `wanted` is not what was last written. That is saved before the write, in
    /// case the source is lost in between.
    pub(super) fn mark_if_changed(&mut self, wanted: &Wanted) {
        if !wanted.has_stand_in() {
            return;
        }
        let is_changed = self.entries.get(&wanted.entry.key()).is_some_and(|entry| {
            entry.form != Form::Claim && entry.applied.is_some() && !has_written(entry, wanted)
        });
        if let Some(entry) = self.entries.get_mut(&wanted.entry.key()) {
            entry.pending = is_changed;
        }
    }

    /// Takes note that the stand-in of `wanted` could not be brought up to date.
    pub fn record_copy_failure(&mut self, wanted: &Wanted, cause: &Cause) {
        if let Some(entry) = self.entries.get_mut(&wanted.entry.key())
            && entry.pending
            && cause.reason != Reason::Conflict
        {
            entry.stale = Some(why(cause));
        }
    }

    /// Takes note that a write of the stand-in failed, and returns what the status says of that.
    ///
    /// If the standby refuses it for good, then even a change that was made there cannot be undone.
    pub fn record_refusal(&mut self, wanted: &Wanted, error: &EffectError) -> Cause {
        let cause = wanted.copy_failure(error);
        let is_lasting = !error.is_stale() && !error.is_transient();
        // Activation can finish a replacement, and has its own check for claims.
        if let Some(entry) = self.entries.get_mut(&wanted.entry.key())
            && is_lasting
            && entry.replacement.is_none()
            && entry.form != Form::Claim
        {
            entry.stale = Some(why(&cause));
        }
        cause
    }

    /// Judges an object that could not be placed, by what its last placement would make of it now.
    pub(super) fn judge_unplaced(
        &mut self,
        spec: &StandbySpec,
        (collection, family): (&Collection, &Family),
        position: usize,
        cause: Option<&Cause>,
    ) {
        let collected = &collection.objects[position];
        let entry_in = |form| {
            let key =
                Entry { identity: collected.identity.clone(), form, ..Entry::default() }.key();
            self.entries.get(&key).filter(|entry| !entry.gone)
        };
        let Some(entry) = entry_in(Form::Copied).or_else(|| entry_in(Form::Stashed)) else {
            if let Some(cause) = cause {
                self.record_uncopied(collected, cause);
            }
            return;
        };
        if entry.form == Form::Claim {
            return;
        }

        let rebuilt = prepare(spec, family, &collection.gaps, position).and_then(|object| {
            forms::wanted(collected, &entry.placement(), object, &[], self.form_rules())
        });
        let stale = match rebuilt {
            Ok(rebuilt) if self.is_as_recorded(entry, &rebuilt) => return,
            Ok(_) => cause.map_or_else(|| "its owner could not be placed".into(), why),
            // The template that is serving may well be the one that was copied.
            Err(cause) if cause.reason == Reason::TemplateUnknown => return,
            Err(cause) => why(&cause),
        };
        let key = entry.key();
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.stale = Some(stale);
        }
    }

    fn record_uncopied(&mut self, collected: &Collected, cause: &Cause) {
        // An older object that has no entry is one that the plugin skipped while it still answered.
        let is_new = collected.object.creation_timestamp() > self.status.last_complete_sync;
        let is_host_s_refusal = matches!(
            cause.reason,
            Reason::NestedTooDeeply | Reason::PatchFailed | Reason::TooLarge
        );
        if (is_new || is_host_s_refusal) && self.uncopied.len() < PROBLEMS_NAMED {
            self.uncopied.insert(collected.identity.to_string(), why(cause));
        }
    }

    fn is_as_recorded(&self, entry: &Entry, rebuilt: &Wanted) -> bool {
        if entry.form == Form::Stashed {
            return entry.digests.last().map(String::as_str) == rebuilt.stash_digest();
        }
        has_written(entry, rebuilt)
            && rebuilt.entry.switches.starts_with(&entry.switches)
            && rebuilt.entry.withheld == entry.withheld
    }
}

fn has_written(entry: &Entry, wanted: &Wanted) -> bool {
    let stamp_and_recipe = entry.applied.as_ref().zip(wanted.recipe.as_ref());
    stamp_and_recipe.is_some_and(|(applied, recipe)| recipe.made(applied))
}

fn why(cause: &Cause) -> String {
    text::cut(&cause.message, WHY_BYTES).into()
}
