//! What a pass would do with one object, for `trimtab driver diff`.

use kube_core::DynamicObject;

use super::WantedObject;
use crate::{
    Cause, Effect,
    effect::{Change, UnknownFields},
    fingerprint,
};

/// What would become of an object in the manifests.
#[derive(Debug)]
pub enum Preview {
    Unchanged,
    Create,
    /// A Job would run, in the place of any earlier one.
    Run,
    /// The dry run of this effect tells what would change.
    Update(Box<Effect>),
    Refused(Cause),
}

impl WantedObject<'_> {
    /// A create whose dry run tells whether the manifest is valid. Unlike a patch, it finds unknown fields.
    pub fn trial(&self) -> Effect {
        self.effect(Change::Create {
            object: self.body(None),
            unknown_fields: UnknownFields::Refuse,
        })
    }

    /// The object must have been made with no watched one, and `live` must have its `managedFields`.
    pub fn preview(&self, live: Option<&DynamicObject>) -> Preview {
        if !self.is_pending() {
            return Preview::Unchanged;
        }
        if self.manifest.runs_once() {
            let has_started =
                self.run_state().is_some() || live.is_some_and(|it| self.is_this_run(it));
            return if has_started { Preview::Unchanged } else { Preview::Run };
        }
        let Some(live) = live else { return Preview::Create };
        if let Some(cause) = self.conflict_with(live) {
            return Preview::Refused(cause);
        }
        if self.manifest.is_create_only || self.is_up_to_date(&fingerprint::fingerprint(live)) {
            return Preview::Unchanged;
        }
        let change = self.merge(live, &self.body(Some(live)), self.reach(live));
        Preview::Update(Box::new(self.effect(change)))
    }
}
