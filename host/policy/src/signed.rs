//! Which of a policy's revisions have had their signature checked, and with which key.
//!
//! A revision that comes back from the host's copy, after a restart or a failed probation, must meet
//! `verify` as it is now. Remembering the check lets it do so while the registry is down. The record
//! is the message of the condition `Verified`, because older CRDs would prune a new field.

use trimtab_api::Reason;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use trimtab_api::{
    find_condition,
    policy::{LoadedRevision, Verify},
};
use trimtab_plan::Cause;

use crate::origin::{
    is_builtin, self,
};

pub const CONDITION: &str = "Verified";
const SEPARATOR: &str = "; ";

/// One line for each plugin whose signature was found good.
#[derive(Clone, Default)]
pub struct Signed(Vec<String>);

fn line(record: &LoadedRevision, verify: &Verify) -> String {
    format!("{} is signed with the key {}", record.digest, origin::hash(&verify.public_key.trim()))
}

impl Signed {
    pub fn recorded_in(conditions: &[Condition]) -> Self {
        let message = find_condition(conditions, CONDITION).map_or("", |found| &found.message);
        Self(message.split_terminator(SEPARATOR).map(str::to_owned).collect())
    }

    /// Whether the revision is known to meet `verify`.
    pub fn meets(&self, record: &LoadedRevision, verify: Option<&Verify>) -> bool {
        verify.is_none_or(|verify| is_builtin(record) || self.0.contains(&line(record, verify)))
    }

    /// Notes that `active` has just met `verify`, and forgets every other plugin but `previous`.
    pub fn note(
        &mut self,
        active: &LoadedRevision,
        previous: Option<&LoadedRevision>,
        verify: Option<&Verify>,
    ) {
        let previous = previous.filter(|previous| previous.digest != active.digest);
        self.0.retain(|line| previous.is_some_and(|previous| line.starts_with(&previous.digest)));
        if let Some(verify) = verify
            && !is_builtin(active)
        {
            self.0.push(line(active, verify));
        }
    }

    /// The status and cause of the condition.
    pub fn condition(&self, active: Option<&LoadedRevision>, verify: &Verify) -> (bool, Cause) {
        let (holds, reason) = match active {
            None => (false, Reason::NotLoaded),
            Some(active) if is_builtin(active) => (true, Reason::BuiltIn),
            Some(active) if self.meets(active, Some(verify)) => (true, Reason::Signed),
            Some(_) => (false, Reason::NotVerified),
        };
        (holds, Cause::new(reason, self.0.join(SEPARATOR)))
    }
}

#[cfg(test)]
mod tests {
    use trimtab_api::policy::RevisionSpec;

    use super::*;
    use trimtab_plan::{conditions::Conditions, time};
    use trimtab_runtime::clock;

    fn record(plugin: &str, digest: &str) -> LoadedRevision {
        let spec = RevisionSpec { plugin: plugin.into(), ..RevisionSpec::default() };
        LoadedRevision {
            spec,
            digest: digest.into(),
            manifest: None,
            since: time::time(clock::now()),
        }
    }

    #[test]
    fn a_check_counts_for_its_plugin_and_its_key_and_outlasts_a_restart() {
        let [ours, theirs] = ["ours", "theirs"].map(|key| Verify { public_key: key.into() });
        let [a, b, c] = ["a", "b", "c"].map(|digest| record("oci://r.test/p:1", digest));
        let mut signed = Signed::default();
        signed.note(&a, None, Some(&ours));
        signed.note(&b, Some(&a), Some(&ours));
        signed.note(&c, Some(&b), Some(&theirs));

        let (mut list, (holds, cause)) = (Vec::new(), signed.condition(Some(&c), &theirs));
        Conditions { list: &mut list, generation: None, now: clock::now() }
            .set(CONDITION, holds, &cause);
        let signed = Signed::recorded_in(&list);
        let meeting = |key| [&a, &b, &c].map(|record| signed.meets(record, key));
        assert_eq!(meeting(Some(&ours)), [false, true, false]);
        assert_eq!(meeting(Some(&theirs)), [false, false, true]);
        assert_eq!(meeting(None), [true; 3]);
        assert!(signed.meets(&record("builtin:union", "d"), Some(&ours)));
    }
}
