//! Putting the application back to sleep, with every claim kept.

use kube_core::ResourceExt;

use super::{
    Presence, Step, TransitionError, TransitionOutcome,
    switch::{self, Position},
};
use crate::{
    Effect,
    effect::{Change, Dependents},
    standby::inventory::{Entry, Form, Inventory},
};

/// The entries to deactivate, in order. Those that have left the source are among them, because an
/// earlier activation may have started their objects.
pub fn order(inventory: &Inventory) -> Vec<&Entry> {
    let of_form = |form| inventory.entries.iter().filter(move |entry| entry.form == form);
    of_form(Form::Stashed).chain(of_form(Form::Suspended)).collect()
}

/// The step for one entry of [`order`]. An object that is missing or not ours is left alone.
pub fn step(
    entry: &Entry,
    presence: Presence,
    remove_unstashed: bool,
) -> Result<Step, TransitionError> {
    let Presence::Ours(target, live) = presence else { return Ok(Step::unchanged()) };
    let uid = live.uid().unwrap_or_default();

    if entry.form == Form::Stashed {
        if !remove_unstashed {
            return Ok(Step { effects: Vec::new(), outcome: TransitionOutcome::LeftRunning });
        }
        let delete =
            Effect::new(target, Change::Delete { uid, dependents: Dependents::DetachData });
        return Ok(Step { effects: vec![delete], outcome: TransitionOutcome::Removed });
    }

    let Some(suspend) = switch::set_all(entry, target.clone(), &live, Position::Dormant)? else {
        return Ok(Step::unchanged());
    };
    let mut effects = Vec::new();
    // A StatefulSet that is scaled down may take its claims along.
    if entry.template_claims.is_some() {
        effects.push(Effect::new(target, Change::DetachData { uid }));
    }
    effects.push(suspend);
    Ok(Step { effects, outcome: TransitionOutcome::Suspended })
}
