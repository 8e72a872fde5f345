//! The steps of activating and deactivating, which need nothing but the standby cluster.
//!
//! Either begins by [marking](mark) the inventory, which stops the source from writing. Each further
//! step is planned from a fresh read of one object, so either can be interrupted and run again.

pub mod activate;
pub mod claims;
pub mod deactivate;
mod switch;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use kube_core::{DynamicObject, ResourceExt};

use super::{
    inventory::{Entry, Identity, Inventory, StandbyState, owner_label},
    is_labelled,
    stored::StoredInventory,
};
use crate::{Effect, effect::Target};

/// How many missing claims a refusal names.
const CLAIMS_NAMED: usize = 50;

/// What a transition did with one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransitionOutcome {
    Created,
    Updated,
    Resumed,
    Linked,
    Suspended,
    Removed,
    LeftRunning,
    Unchanged,
    /// The latest sync could not list it, so the standby's copy may be old or missing.
    Unsure,
    /// It was not done, for this reason.
    Conflict(String),
}

impl fmt::Display for TransitionOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Resumed => "resumed",
            Self::Linked => "linked",
            Self::Suspended => "suspended",
            Self::Removed => "removed",
            Self::LeftRunning => "running",
            Self::Unchanged => "unchanged",
            Self::Unsure => "unsure",
            Self::Conflict(_) => "conflict",
        })
    }
}

/// Why a whole transition, or its step for one object, is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransitionError {
    #[error(
        "this cluster holds no standby {standby} in the namespace {namespace}; \
         is it the standby cluster?"
    )]
    NoInventory { standby: String, namespace: String },
    /// It has each claim as `namespace/name`.
    #[error(
        "nothing was started, because {} claims are missing: {}. Restore them, and run this again",
        .0.len(),
        first_claims(.0)
    )]
    ClaimsMissing(BTreeSet<String>),
    /// It has the message that names the kind.
    #[error("{0}")]
    NotServed(String),
    #[error("it is still being deleted")]
    BeingDeleted,
    #[error("the standby has an object of this name that trimtab did not put there")]
    Foreign,
    #[error("it is missing from the standby")]
    Missing,
    #[error("its stash {0} is missing")]
    StashMissing(String),
    #[error("its stash {0} is refused: it is not what the source wrote")]
    StashAltered(String),
    #[error("this stash is refused: it is not in the inventory")]
    StashUnknown,
    #[error("it is controlled by the {kind} {name}")]
    ClaimControlled { kind: String, name: String },
    /// The object has changed so that it has no place for a switch. This has the detail.
    #[error("{0}")]
    SwitchDoesNotFit(String),
}

fn first_claims(names: &BTreeSet<String>) -> String {
    names.iter().take(CLAIMS_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ")
}

/// One step of a transition.
#[derive(Clone, Debug, PartialEq)]
pub struct Step<T = TransitionOutcome> {
    /// The writes to make, in order.
    pub effects: Vec<Effect>,
    /// What has come about once they have all gone through.
    pub outcome: T,
}

impl Step {
    fn unchanged() -> Self {
        Self { effects: Vec::new(), outcome: TransitionOutcome::Unchanged }
    }
}

/// What the standby has under the name of an entry's object.
#[derive(Clone, Debug)]
pub enum Presence {
    Absent(Target),
    Ours(Target, Box<DynamicObject>),
    /// Nothing may be written under the name, and no claim may be linked to what is there.
    Unusable(TransitionError),
}

impl Presence {
    /// Judges what was read at `target` on behalf of the Standby named `standby`.
    pub fn of(entry: &Entry, standby: &str, target: Target, live: Option<DynamicObject>) -> Self {
        let Some(live) = live else { return Self::Absent(target) };
        if live.metadata.deletion_timestamp.is_some() {
            Self::Unusable(TransitionError::BeingDeleted)
        } else if is_labelled(&live.metadata, &owner_label(standby)) || live.uid() == entry.uid {
            Self::Ours(target, Box::new(live))
        } else {
            Self::Unusable(TransitionError::Foreign)
        }
    }

    /// The object's UID, if it is ours.
    pub fn our_uid(&self) -> Option<String> {
        match self {
            Self::Ours(_, live) => live.uid(),
            Self::Absent(_) | Self::Unusable(_) => None,
        }
    }
}

/// The UID of each object that this run has made from a stash, or has found made.
pub type UnstashedUids = HashMap<Identity, String>;

/// The step that gives the inventory the new `state`. Its outcome is the inventory as marked.
pub fn mark(
    stored: &StoredInventory,
    standby: &str,
    state: StandbyState,
    unstashed: &UnstashedUids,
) -> Result<Step<Inventory>, TransitionError> {
    if !stored.exists() {
        let namespace = stored.metadata().namespace.clone().unwrap_or_default();
        return Err(TransitionError::NoInventory { standby: standby.into(), namespace });
    }
    let mut inventory = Inventory { state, ..stored.inventory().clone() };
    for entry in &mut inventory.entries {
        entry.unstashed = state == StandbyState::Active
            && (entry.unstashed || unstashed.contains_key(&entry.identity));
    }
    Ok(Step { effects: Vec::from_iter(stored.plan_save(&inventory)), outcome: inventory })
}
