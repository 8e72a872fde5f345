//! Which host runs which controller, as the Lease records it.
//!
//! Hosts with different `--controllers` lead side by side. They share the one Lease: an annotation lists
//! each with its controllers, and each renews its own entry. One of them is the Lease's holder. Older
//! hosts know nothing of the annotation, and that is safe both ways:
//!
//! - An older host waits for as long as the Lease has a holder and keeps changing, which is for as long
//!   as any host on the roster lives.
//! - A holder that is not on the roster may be running any controller, so nobody leads beside it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::ControllerKind;

const ANNOTATION: &str = "trimtab.dev/hosts";

/// One host that leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// None for a holder that does not say.
    pub controllers: Option<BTreeSet<String>>,
    /// Differs after each renewal. It is only ever compared for equality.
    pub renewal: String,
    pub lease_duration_seconds: i32,
}

impl Entry {
    fn runs(&self, controller: ControllerKind) -> bool {
        self.controllers.as_ref().is_none_or(|names| names.contains(controller.name()))
    }
}

/// The hosts that lead, by their identities.
pub type Roster = BTreeMap<String, Entry>;

pub fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// The roster in the Lease. `default_seconds` is for a holder that states no duration.
pub fn read(lease: &Lease, default_seconds: i32) -> Roster {
    let Some(holder) = holder(lease) else { return Roster::new() };
    let listed =
        lease.annotations().get(ANNOTATION).map(|text| serde_json::from_str::<Roster>(text));
    if let Some(Ok(roster)) = listed
        && roster.contains_key(holder)
    {
        return roster;
    }
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    let entry = Entry {
        controllers: None,
        renewal: lease.resource_version().unwrap_or_default(),
        lease_duration_seconds: seconds.unwrap_or(default_seconds),
    };
    Roster::from([(holder.into(), entry)])
}

/// Puts `roster` into the Lease. The holder stays while it is listed; with nobody listed there is none.
pub fn write(lease: &mut Lease, roster: &Roster) {
    let now = Some(MicroTime(jiff::Timestamp::now()));
    let old = lease.spec.take().unwrap_or_default();
    let stays = old.holder_identity.as_ref().is_some_and(|holder| roster.contains_key(holder));
    let holder = if stays { old.holder_identity } else { roster.keys().next().cloned() };
    let is_new = !stays && holder.is_some();
    let longest = roster.values().map(|entry| entry.lease_duration_seconds).max();
    lease.spec = Some(LeaseSpec {
        holder_identity: holder,
        lease_duration_seconds: longest.or(old.lease_duration_seconds),
        acquire_time: if is_new { now.clone() } else { old.acquire_time },
        renew_time: now,
        lease_transitions: Some(
            old.lease_transitions.map_or(0, |count| count.saturating_add(is_new.into())),
        ),
        ..LeaseSpec::default()
    });
    lease.annotations_mut().insert(ANNOTATION.into(), serde_json::json!(roster).to_string());
}

/// Says who leads for what, for the log of a host that has nothing to do.
pub fn describe(roster: &Roster) -> String {
    let describe_host = |(identity, entry): (&String, &Entry)| match &entry.controllers {
        Some(names) => {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            format!("{identity:?} leads for {}", names.join(", "))
        }
        None => format!(
            "{identity:?} leads, and is too old to share the Lease: the resources of any controller \
            that it does not run go unserved until it is upgraded or stopped"
        ),
    };
    roster.iter().map(describe_host).collect::<Vec<_>>().join("; ")
}

/// The other hosts as they were last seen, each with when its entry is sure to have run out.
#[derive(Default)]
pub struct Peers(BTreeMap<String, (Entry, Instant)>);

impl Peers {
    pub fn observe(&mut self, others: Roster, now: Instant) {
        self.0.retain(|identity, (seen, _)| others.get(identity) == Some(seen));
        for (identity, entry) in others {
            let lasts = Duration::from_secs(entry.lease_duration_seconds.unsigned_abs().into());
            self.0.entry(identity).or_insert((entry, now + lasts));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that may still be acting at `time`.
    pub fn alive_at(&self, time: Instant) -> Roster {
        let alive = self.0.iter().filter(|(_, (_, end))| time < *end);
        alive.map(|(identity, (entry, _))| (identity.clone(), entry.clone())).collect()
    }
}

/// What one host is to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Duties {
    pub controllers: BTreeSet<ControllerKind>,
    /// The controllers that other hosts run.
    elsewhere: BTreeSet<ControllerKind>,
    is_holder: bool,
}

impl Duties {
    /// Each of `wanted` that none of `others` runs.
    pub fn beside(others: &Roster, wanted: &[ControllerKind], is_holder: bool) -> Self {
        let is_taken =
            |controller: &ControllerKind| others.values().any(|entry| entry.runs(*controller));
        Self {
            controllers: wanted.iter().copied().filter(|wanted| !is_taken(wanted)).collect(),
            elsewhere: ControllerKind::ALL.into_iter().filter(is_taken).collect(),
            is_holder,
        }
    }

    /// Whether this host loads the policies of `decision` and writes their status. That falls to the
    /// host whose controller asks for the decision or, if there is none, to the holder.
    pub fn has_policies_of(&self, decision: &str) -> bool {
        let asks = |controller: &ControllerKind| controller.decision().name() == decision;
        self.controllers.iter().any(asks) || (self.is_holder && !self.elsewhere.iter().any(asks))
    }
}

#[cfg(test)]
mod tests {
    use super::{
        ControllerKind::{Migration, Rollout, Rollup},
        *,
    };

    fn roster(hosts: &[(&str, &str, i32)]) -> Roster {
        let entry = |(identity, controller, seconds): &(&str, &str, i32)| {
            let controllers = Some([controller.to_string()].into());
            let entry =
                Entry { controllers, renewal: "1".into(), lease_duration_seconds: *seconds };
            (identity.to_string(), entry)
        };
        hosts.iter().map(entry).collect()
    }

    #[test]
    fn an_older_host_sees_a_holder_and_the_longest_duration_until_the_last_host_leaves() {
        let mut lease = Lease::default();
        let (a, b) = (("a", "migration", 60), ("b", "rollout", 15));
        for (hosts, holds, seconds) in [
            (&[b][..], Some("b"), 15),
            (&[a, b], Some("b"), 60),
            (&[a], Some("a"), 60),
            (&[], None, 60),
        ] {
            write(&mut lease, &roster(hosts));
            let duration = lease.spec.as_ref().unwrap().lease_duration_seconds;
            assert_eq!((holder(&lease), duration), (holds, Some(seconds)));
            assert_eq!(read(&lease, 1), roster(hosts));
        }
    }

    #[test]
    fn nobody_leads_beside_a_holder_that_is_not_on_the_roster() {
        let mut lease = Lease::default();
        write(&mut lease, &roster(&[("a", "migration", 15)]));
        let free = |lease: &Lease| {
            Duties::beside(&read(lease, 1), &[Migration, Rollout], false).controllers
        };
        assert_eq!(free(&lease), [Rollout].into());
        // An older host takes over, and leaves the annotation as it found it.
        lease.spec.as_mut().unwrap().holder_identity = Some("older".into());
        assert_eq!(free(&lease), [].into());
        lease.annotations_mut().insert(ANNOTATION.into(), "{damaged".into());
        assert_eq!(free(&lease), [].into());
    }

    #[test]
    fn one_host_s_renewals_do_not_keep_another_alive() {
        let (mut peers, start) = (Peers::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut seen = roster(&[("dead", "migration", 15), ("lives", "rollout", 15)]);
        peers.observe(seen.clone(), start);
        seen.get_mut("lives").unwrap().renewal = "2".into();
        peers.observe(seen, after(10));
        let alive = |seconds| peers.alive_at(after(seconds)).into_keys().collect::<Vec<_>>();
        assert_eq!(alive(14), ["dead", "lives"]);
        assert_eq!(alive(15), ["lives"]);
    }

    #[test]
    fn each_decision_s_policies_fall_to_one_host() {
        let holder = Duties::beside(&roster(&[("b", "rollup", 15)]), &[Migration], true);
        let other = Duties::beside(&roster(&[("a", "migration", 15)]), &[Migration, Rollup], false);
        for (decision, is_holder_s) in
            [("promotion", true), ("conditions", false), ("batch", true), ("unknown", true)]
        {
            let kept = [&holder, &other].map(|duties| duties.has_policies_of(decision));
            assert_eq!(kept, [is_holder_s, !is_holder_s], "{decision}");
        }
    }
}
