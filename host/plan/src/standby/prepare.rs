//! An object of the source as the standby should run it, before any plugin has placed it.

use serde_json::Value;
use trimtab_api::{Reason, standby::StandbySpec};

use super::{family::Family, portable, rewrite, serving, source::Gap};
use crate::{
    Cause,
    json::{is_cut, remove},
};

/// The object at `position`, portable, with the template that it is serving from, and rewritten.
/// One that is abridged comes as a plugin sees it.
pub fn prepare(
    spec: &StandbySpec,
    family: &Family,
    gaps: &[Gap],
    position: usize,
) -> Result<Value, Cause> {
    let collected = &family.objects[position];
    if let Some(abridged) = &collected.abridged {
        return abridged.shown.clone();
    }
    let mut object = portable::strip(collected);
    if let Some(template) = serving::older_template(family, gaps, position)? {
        object["spec"]["template"] = template;
    }
    // A Deployment that is paused from its creation makes no ReplicaSet, and so no pods.
    if collected.identity.is("apps", "Deployment")
        && family.children(position, "apps", "ReplicaSet").next().is_some()
    {
        remove(&mut object, "/spec/paused");
    }
    if is_cut(&object) {
        let message = "it is nested too deeply to be copied whole";
        return Err(Cause::new(Reason::NestedTooDeeply, message));
    }
    if let Some(rules) = &spec.rewrite {
        rewrite::apply(rules, &collected.identity, &mut object)?;
    }
    Ok(object)
}
