//! The controllers that a host can lead for.

use trimtab_decision::DecisionKind;

/// One of the controllers that `--controllers` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ControllerKind {
    Migration,
    Rollout,
    Rollup,
    Driver,
    Standby,
}

impl ControllerKind {
    pub const ALL: [Self; 5] =
        [Self::Migration, Self::Rollout, Self::Rollup, Self::Driver, Self::Standby];

    /// As `--controllers` and the Lease have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Migration => "migration",
            Self::Rollout => "rollout",
            Self::Rollup => "rollup",
            Self::Driver => "driver",
            Self::Standby => "standby",
        }
    }

    /// The decision that it, and no other controller, asks for.
    pub fn decision(self) -> DecisionKind {
        match self {
            Self::Migration => DecisionKind::Promotion,
            Self::Rollout => DecisionKind::Batch,
            Self::Rollup => DecisionKind::Conditions,
            Self::Driver => DecisionKind::Driver,
            Self::Standby => DecisionKind::Placement,
        }
    }
}
