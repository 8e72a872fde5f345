//! Which revision of a policy is active: the spec's if it is admitted, or else the last good one.
//!
//! A pass has three phases, because each step needs the result of the one before:
//!
//! 1. [`ActiveSlot::plan`] says whether the spec's revision is to be loaded, and under which safeguards.
//! 2. The host loads it, and calls [`ActiveSlot::admit`] or, if the gate objects, [`ActiveSlot::reject`].
//! 3. If it was not admitted, the host loads [`ActiveSlot::to_restore`] and calls [`ActiveSlot::refuse`].

use trimtab_api::{
    Reason,
    policy::{LoadedRevision, Pin, PolicySpec, PolicyStatus, Rejection, RevisionSpec, Verify},
};
use trimtab_decision::Timestamp;

use super::{
    gate::Objection,
    identity::{is_builtin, is_record_of, spec_hash},
    signed::Signed,
};
use crate::{Cause, time};

/// What the host has made of a policy's spec, apart from its candidate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ActiveSlot {
    /// The generation that was last tried. It is None until one has been.
    pub tried: Option<i64>,
    /// The `verify` of that generation.
    pub verify: Option<Verify>,
    pub pin: Option<Pin>,
    /// Which trial has its outcome in this slot. See [`super::trial::TrialsBegun`].
    pub trials_ended: Option<u64>,
    /// Whether the active revision would survive a restart. It is None until the host has tried to copy it.
    pub retention: Option<Retention>,
    /// Whether the last good revision serves only while the spec's is being tried. That is no outcome
    /// to report.
    pub is_provisional: bool,
    /// The last good revision. It stays while nothing is loaded, since a later try may yet restore it.
    pub(super) record: Option<LoadedRevision>,
    pub(super) previous: Option<LoadedRevision>,
    pub(super) rejected: Option<Rejection>,
    /// Why the spec's revision is not the active one.
    pub(super) refusal: Option<Cause>,
    pub(super) signed: Signed,
    /// The digest of the plugin that this host has loaded for `record`.
    loaded_digest: Option<String>,
}

/// Whether a later host could load the active plugin without its source.
#[derive(Clone, Debug, PartialEq)]
pub enum Retention {
    BuiltIn,
    CopyKept,
    TooLarge,
    CopyFailed(Cause),
}

/// What one pass has found out about the spec's revision.
#[derive(Clone, Copy, Debug)]
pub struct ObservedRevision<'a> {
    pub spec: &'a PolicySpec,
    /// The digest of the plugin's bytes, or why they cannot be had.
    pub digest: Result<&'a str, &'a Cause>,
    /// Whether [`ActiveSlot::awaited_subject`] has a request that the gate has not tried.
    pub has_new_request: bool,
    /// Whether an earlier host stopped during a trial of this very revision.
    pub is_suspect: bool,
}

/// The safeguards under which the spec's revision is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Safeguards {
    /// Whether the trial is marked in the policy's status before it starts.
    pub marks_trial: bool,
    /// Whether the revision must pass the gate.
    pub runs_gate: bool,
}

/// What became of `status.active` when a revision was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// It named that revision already.
    Unchanged,
    Swapped,
}

impl ActiveSlot {
    /// The slot of a host that has just started, and has loaded nothing.
    pub fn from_status(status: &PolicyStatus) -> Self {
        Self {
            record: status.active.clone(),
            previous: status.previous.clone(),
            rejected: status.rejected.clone(),
            signed: Signed::recorded_in(&status.conditions),
            ..Self::default()
        }
    }

    /// The revision that answers for the policy's subjects, if one is loaded.
    pub fn serving(&self) -> Option<&LoadedRevision> {
        if self.loaded_digest.is_some() { self.record.as_ref() } else { None }
    }

    /// The last good revision, if it is not loaded.
    pub fn to_restore(&self) -> Option<&LoadedRevision> {
        if self.loaded_digest.is_none() { self.record.as_ref() } else { None }
    }

    /// The revision that comes back if the serving one fails its probation.
    pub fn previous(&self) -> Option<&LoadedRevision> {
        self.previous.as_ref()
    }

    /// Why the spec's revision is not the active one.
    pub fn refusal(&self) -> Option<&Cause> {
        self.refusal.as_ref()
    }

    pub fn signed(&self) -> &Signed {
        &self.signed
    }

    /// The subject whose next request makes the gate try the rejected revision again. There is none
    /// while nothing is loaded, because the gate would have nothing to compare it with.
    pub fn awaited_subject(&self) -> Option<&str> {
        self.serving()?;
        self.rejected.as_ref()?.subject.as_deref()
    }

    /// Says how the spec's revision is to be loaded, or why it is not. A rejection is forgotten here once
    /// the spec or the bytes have changed.
    pub fn plan(&mut self, observed: ObservedRevision) -> Result<Safeguards, Cause> {
        let ObservedRevision { spec, digest, has_new_request, is_suspect } = observed;
        self.rejected.take_if(|rejected| rejected.spec_hash != spec_hash(spec));
        // Bytes that are out of reach have not changed, so the rejection outlasts that.
        let digest = digest.map_err(Cause::clone)?;
        self.rejected.take_if(|rejected| rejected.digest != digest);
        if let Some(rejected) = &self.rejected
            && !has_new_request
            && !is_suspect
        {
            return Err(Cause::new(rejected.reason.as_str().into(), &rejected.message));
        }

        let replaces_one =
            self.serving().is_some_and(|serving| !is_record_of(serving, &spec.revision, digest));
        Ok(Safeguards {
            marks_trial: is_suspect || self.is_unproven(&spec.revision, digest),
            runs_gate: replaces_one && !spec.skip_gate,
        })
    }

    /// Whether a host that has just started must load the last good revision before it tries the spec's.
    /// Subjects then have answers however long that takes, and the gate has something to compare with.
    pub fn restores_first(&self, spec: &RevisionSpec, digest: &str) -> bool {
        self.to_restore().is_some() && self.is_unproven(spec, digest)
    }

    /// False for the last good revision, and for a built-in that replaces nothing.
    fn is_unproven(&self, spec: &RevisionSpec, digest: &str) -> bool {
        match &self.record {
            // A built-in is whatever this release ships under its name.
            Some(record) => record.spec != *spec || (record.digest != digest && !is_builtin(spec)),
            None => !is_builtin(spec),
        }
    }

    /// Makes the spec's revision the active one. It has loaded, met `verify` and passed the gate.
    pub fn admit(
        &mut self,
        spec: &PolicySpec,
        loaded: &LoadedRevision,
        now: Timestamp,
    ) -> Activation {
        self.rejected = None;
        self.refusal = None;
        self.activate(spec, loaded, now)
    }

    /// Keeps out the spec's revision, which the gate objects to.
    pub fn reject(&mut self, spec: &PolicySpec, digest: &str, objection: &Objection) {
        let subject = Some(objection.subject.clone());
        self.rejected = Some(rejection(spec, digest, &objection.cause, subject));
    }

    /// Takes note that [`Self::to_restore`] is loaded again, and meets `verify`.
    pub fn restore(
        &mut self,
        spec: &PolicySpec,
        loaded: &LoadedRevision,
        now: Timestamp,
    ) -> Activation {
        self.activate(spec, loaded, now)
    }

    /// Takes note of why the spec's revision is not active, and of why the last good one could not be
    /// restored if that failed too. It returns whether that is news.
    pub fn refuse(&mut self, mut refusal: Cause, not_restored: Option<&Cause>) -> bool {
        if let Some(cause) = not_restored {
            let message = format!("{refusal}; the last good revision cannot be restored: {cause}");
            refusal = Cause::new(refusal.reason, message);
        }
        let is_news = self.refusal.as_ref() != Some(&refusal);
        self.refusal = Some(refusal);
        is_news
    }

    /// Brings back [`Self::previous`], now `loaded`, in place of a revision that failed its probation.
    pub fn roll_back(
        &mut self,
        spec: &PolicySpec,
        loaded: &LoadedRevision,
        cause: Cause,
        now: Timestamp,
    ) -> Activation {
        // The spec may have moved on to something that does not load, and then that stays the news.
        if let Some(failed) = &self.record
            && failed.spec == spec.revision
        {
            self.rejected = Some(rejection(spec, &failed.digest, &cause, None));
            self.refusal = Some(cause);
        }
        // The one that failed does not become the previous one, or it could be rolled back to.
        let since = time::time(now);
        self.record = self.previous.take().map(|previous| LoadedRevision { since, ..previous });
        self.activate(spec, loaded, now)
    }

    fn activate(
        &mut self,
        spec: &PolicySpec,
        loaded: &LoadedRevision,
        now: Timestamp,
    ) -> Activation {
        let activation = match &mut self.record {
            Some(record) if record.is_same(loaded) => {
                record.manifest = loaded.manifest.clone();
                Activation::Unchanged
            }
            record => {
                let new = LoadedRevision { since: time::time(now), ..loaded.clone() };
                self.previous = record.replace(new);
                Activation::Swapped
            }
        };
        if self.loaded_digest.as_ref() != Some(&loaded.digest) {
            self.retention = if is_builtin(&loaded.spec) { Some(Retention::BuiltIn) } else { None };
            self.loaded_digest = Some(loaded.digest.clone());
        }
        self.signed.note(loaded, self.previous.as_ref(), spec.verify.as_ref());
        activation
    }
}

/// Whether a revision that was refused for this cause may load unchanged a little later. A busy machine or
/// API server is no reason to give up on it.
pub fn is_transient(refusal: &Cause) -> bool {
    matches!(refusal.reason, Reason::Timeout | Reason::TrialNotRecorded | Reason::CompileFailed)
}

fn rejection(spec: &PolicySpec, digest: &str, cause: &Cause, subject: Option<String>) -> Rejection {
    Rejection {
        digest: digest.into(),
        spec_hash: spec_hash(spec),
        reason: cause.reason.to_string(),
        message: cause.message.clone(),
        subject,
    }
}
