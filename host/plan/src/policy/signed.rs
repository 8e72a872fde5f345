//! Which of a policy's revisions have had their signature checked, and with which key.
//!
//! A revision that comes back from the host's copy, after a restart or a failed probation, must meet
//! `verify` as it is now. Remembering the check lets it do so while the registry is down. The record
//! is the message of the condition `Verified`, because older CRDs would prune a new field.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use trimtab_api::{
    Reason, find_condition,
    policy::{LoadedRevision, Verify},
};

use super::identity::{self, is_builtin};
use crate::Cause;

/// The type of the condition that holds the record.
pub const CONDITION: &str = "Verified";
const SEPARATOR: &str = "; ";

/// One line for each plugin whose signature was found good.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signed(Vec<String>);

fn line(record: &LoadedRevision, verify: &Verify) -> String {
    let key = identity::hash(&verify.public_key.trim());
    format!("{} is signed with the key {key}", record.digest)
}

impl Signed {
    /// The checks that an earlier host recorded.
    pub fn recorded_in(conditions: &[Condition]) -> Self {
        let message = find_condition(conditions, CONDITION).map_or("", |found| &found.message);
        Self(message.split_terminator(SEPARATOR).map(str::to_owned).collect())
    }

    /// Whether the revision is known to meet `verify`.
    pub fn meets(&self, record: &LoadedRevision, verify: Option<&Verify>) -> bool {
        let Some(verify) = verify else { return true };
        is_builtin(&record.spec) || self.0.contains(&line(record, verify))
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
            && !is_builtin(&active.spec)
        {
            self.0.push(line(active, verify));
        }
    }

    /// The status and cause of the condition.
    pub fn condition(&self, active: Option<&LoadedRevision>, verify: &Verify) -> (bool, Cause) {
        let (is_true, reason) = match active {
            None => (false, Reason::NotLoaded),
            Some(active) if is_builtin(&active.spec) => (true, Reason::BuiltIn),
            Some(active) if self.meets(active, Some(verify)) => (true, Reason::Signed),
            Some(_) => (false, Reason::NotVerified),
        };
        (is_true, Cause::new(reason, self.0.join(SEPARATOR)))
    }
}

#[cfg(test)]
mod tests {
    use trimtab_api::policy::RevisionSpec;
    use trimtab_decision::Timestamp;

    use super::*;
    use crate::{conditions::Conditions, time};

    fn record(plugin: &str, digest: &str) -> LoadedRevision {
        let spec = RevisionSpec { plugin: plugin.into(), ..RevisionSpec::default() };
        LoadedRevision {
            spec,
            digest: digest.into(),
            manifest: None,
            since: time::time(Timestamp(0)),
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

        let (mut list, (is_true, cause)) = (Vec::new(), signed.condition(Some(&c), &theirs));
        Conditions { list: &mut list, generation: None, now: Timestamp(0) }
            .set(CONDITION, is_true, &cause);
        let signed = Signed::recorded_in(&list);
        let meeting = |key| [&a, &b, &c].map(|record| signed.meets(record, key));
        assert_eq!(meeting(Some(&ours)), [false, true, false]);
        assert_eq!(meeting(Some(&theirs)), [false, false, true]);
        assert_eq!(meeting(None), [true; 3]);
        assert!(signed.meets(&record("builtin:union", "d"), Some(&ours)));
    }
}
