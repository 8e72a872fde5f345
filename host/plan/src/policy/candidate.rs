//! A policy's candidate: whether it is loaded, and which subjects follow it.

use trimtab_api::{
    Reason,
    policy::{LoadedRevision, Pin, RevisionSpec, Verify},
};
use trimtab_decision::DecisionKind;

use super::identity::{self, is_record_of};
use crate::{Cause, hash};

/// What the host has made of `spec.candidate`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CandidateSlot {
    /// The generation that was last tried. It is None until one has been.
    pub tried: Option<i64>,
    pub percent: i32,
    pub pin: Option<Pin>,
    pub load: CandidateLoad,
    /// Which trial has its outcome in this slot. See [`super::trial::TrialsBegun`].
    pub trials_ended: Option<u64>,
}

/// What came of loading the candidate.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum CandidateLoad {
    #[default]
    NoCandidate,
    Loaded,
    Refused(Cause),
}

/// What one pass has found out about the candidate.
#[derive(Clone, Copy, Debug)]
pub struct ObservedCandidate<'a> {
    pub wanted: &'a RevisionSpec,
    pub verify: Option<&'a Verify>,
    /// The digest of the plugin's bytes, or why they cannot be had.
    pub digest: Result<&'a str, &'a Cause>,
    /// The candidate that is loaded.
    pub loaded: Option<&'a LoadedRevision>,
    /// The `verify` that it has met.
    pub verified_with: Option<&'a Verify>,
}

/// What a pass does about the candidate.
#[derive(Clone, Debug, PartialEq)]
pub enum CandidateStep {
    KeepLoaded,
    Load,
    Refuse(Cause),
}

/// Unlike the active revision, a candidate has no last good one to fall back on.
pub fn plan(observed: ObservedCandidate) -> CandidateStep {
    let ObservedCandidate { wanted, verify, digest, loaded, verified_with } = observed;
    match (digest, loaded) {
        (Ok(digest), Some(loaded)) if is_record_of(loaded, wanted, digest) => {
            CandidateStep::KeepLoaded
        }
        (Ok(_), _) => CandidateStep::Load,
        // Its source may only be out of reach for a moment.
        (Err(cause), Some(loaded))
            if cause.reason == Reason::PluginUnavailable
                && loaded.spec == *wanted
                && (verify.is_none() || verify == verified_with) =>
        {
            CandidateStep::KeepLoaded
        }
        (Err(cause), _) => CandidateStep::Refuse(cause.clone()),
    }
}

/// The percentage of subjects that follow the candidate. Promotion is one decision for the whole
/// cluster, so it cannot be shared out.
pub fn share(decision: DecisionKind, percent: i32) -> i32 {
    if decision == DecisionKind::Promotion { 0 } else { percent }
}

/// Whether a subject is among the `share` that follow the candidate. Raising the share only adds
/// subjects, and every release picks the same ones.
pub fn is_followed_by(namespace: &str, name: &str, share: i32) -> bool {
    let number = i64::from_str_radix(&hash::short(&format!("{namespace}/{name}"), 8), 16);
    number.unwrap_or_default() % 100 < share.into()
}

/// Identifies two revisions that are compared. The counts start over when it changes.
pub fn comparison_hash(active: &LoadedRevision, candidate: &LoadedRevision) -> String {
    identity::hash(&[(&active.spec, &active.digest), (&candidate.spec, &candidate.digest)])
}
