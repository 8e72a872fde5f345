//! What a sync says of the template that a workload's copy has.

use std::collections::BTreeSet;

use trimtab_api::Reason;

use super::SyncPlan;
use crate::{
    Cause, pod_spec,
    standby::{
        family::Family,
        inventory::Identity,
        pods, serving,
        source::{Collected, Collection},
    },
};

impl SyncPlan {
    /// Warns of each workload at the `placed` positions whose copy has an older template than the source
    /// declares. It is a failure if running pods need something that went before any sync had copied it.
    pub(super) fn note_templates(
        &mut self,
        (collection, family): (&Collection, &Family),
        placed: &[usize],
        orphaned: BTreeSet<Identity>,
    ) {
        let mut lost = orphaned;
        for entry in self.entries.values().filter(|entry| !entry.gone) {
            lost.remove(&entry.identity);
        }
        lost.retain(|identity| !collection.gaps.iter().any(|gap| gap.covers(identity)));

        for &position in placed {
            let Collected { identity, object, .. } = &collection.objects[position];
            let older = serving::older_template(family, &collection.gaps, position).ok().flatten();
            if older.is_some() {
                let message =
                    "its latest template has not gone out, so its copy has the one that has";
                self.findings.warn(identity, &Cause::new(Reason::OlderTemplate, message));
            }

            let template = older.as_ref().unwrap_or(&object.data["spec"]["template"]);
            for reference in pod_spec::references(&template["spec"]) {
                let named = pods::identity_of(&reference, &identity.namespace);
                if !reference.is_optional && lost.contains(&named) {
                    let message = format!(
                        "the template that it is serving names {named}, which neither cluster has"
                    );
                    self.findings.note(identity, &Cause::new(Reason::PrerequisiteMissing, message));
                }
            }
        }
    }
}
