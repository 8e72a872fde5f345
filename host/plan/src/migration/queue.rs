//! Turns the cluster's migrations into a promotion request, and states the one-per-resource rule.

use std::collections::{HashMap, HashSet};

use kube_core::ResourceExt;
use trimtab_api::{StorageMigration, migration::Phase};
use trimtab_decision::promotion;

use crate::{metadata, time};

/// Every migration in the cluster, as the API server listed them.
pub struct Listing {
    /// One that cannot be parsed is here as paused: it still occupies its resource, and is never started.
    pub all: Vec<StorageMigration>,
    unreadable_uids: HashSet<String>,
}

impl Listing {
    /// `remains` is what could be read of each migration that cannot be parsed.
    pub fn new(
        readable: Vec<StorageMigration>,
        remains: impl IntoIterator<Item = StorageMigration>,
    ) -> Self {
        let mut listing = Self { all: readable, unreadable_uids: HashSet::new() };
        for mut stand_in in remains {
            stand_in.spec.paused = true;
            listing.unreadable_uids.extend(stand_in.uid());
            listing.all.push(stand_in);
        }
        listing
    }

    /// Whether this is the whole migration. A stand-in must never be written back.
    pub fn is_readable(&self, migration: &StorageMigration) -> bool {
        !self.unreadable_uids.contains(&migration.uid().unwrap_or_default())
    }

    pub fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &StorageMigration> {
        self.all.iter().filter(move |migration| migration.phase() == phase)
    }
}

/// Whether the host would start it. A paused one is left out of requests, where it could be
/// picked for ever and starve the rest.
fn is_candidate(migration: &StorageMigration) -> bool {
    migration.phase() == Phase::Pending
        && !migration.spec.paused
        && migration.metadata.deletion_timestamp.is_none()
}

/// The migrations that run or could start, and the latest finished one of each resource, by name.
pub fn request(all: &[StorageMigration]) -> promotion::Request {
    let mut finished: Vec<_> =
        all.iter().filter(|m| m.phase().is_finished()).map(to_contract).collect();
    finished.sort_by_key(|m| (m.finished_at, m.meta.created));
    let latest_finished: HashMap<_, _> =
        finished.into_iter().map(|m| (m.target.clone(), m)).collect();

    let unfinished = all.iter().filter(|m| is_candidate(m) || m.phase() == Phase::Running);
    let mut migrations: Vec<_> =
        unfinished.map(to_contract).chain(latest_finished.into_values()).collect();
    migrations.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
    promotion::Request { migrations, ..promotion::Request::default() }
}

fn to_contract(migration: &StorageMigration) -> promotion::Migration {
    let status = migration.status.as_ref();
    promotion::Migration {
        meta: metadata::meta(&migration.metadata),
        target: migration.spec.resource.to_string(),
        phase: match migration.phase() {
            Phase::Pending => promotion::Phase::Pending,
            Phase::Running => promotion::Phase::Running,
            Phase::Succeeded => promotion::Phase::Succeeded,
            Phase::Failed => promotion::Phase::Failed,
        },
        priority: migration.spec.priority,
        started_at: status.and_then(|s| s.started_at.as_ref()).map(time::timestamp),
        finished_at: status.and_then(|s| s.finished_at.as_ref()).map(time::timestamp),
    }
}

/// Another running migration of the same resource that `migration` must give way to.
///
/// Two hosts, or a restored backup, can mark two as running. Each checks before it begins, so the
/// later one always sees the earlier. Where both have begun, the lower name goes on.
pub fn rival<'a>(
    migration: &StorageMigration,
    all: &'a [StorageMigration],
) -> Option<&'a StorageMigration> {
    let has_begun =
        |m: &StorageMigration| m.status.as_ref().is_some_and(|status| status.cursor.is_some());
    all.iter()
        .filter(|other| {
            other.phase() == Phase::Running && other.spec.resource == migration.spec.resource
        })
        .filter(|other| other.uid() != migration.uid())
        .find(|other| {
            !has_begun(migration) || (has_begun(other) && other.name_any() < migration.name_any())
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn migration(name: &str, resource: &str, status: Value) -> StorageMigration {
        let spec = json!({"resource": {"group": "a.test", "resource": resource}, "paused": name == "paused"});
        let object =
            json!({"metadata": {"name": name, "uid": name}, "spec": spec, "status": status});
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn a_request_has_the_unfinished_and_each_latest_finished() {
        let ended =
            |phase, day| json!({"phase": phase, "finishedAt": format!("2026-01-0{day}T00:00:00Z")});
        let request = request(&[
            migration("waits", "x", Value::Null),
            migration("paused", "x", Value::Null),
            migration("runs", "x", json!({"phase": "Running"})),
            migration("newer", "x", ended("Failed", 2)),
            migration("older", "x", ended("Succeeded", 1)),
            migration("elsewhere", "y", ended("Succeeded", 1)),
        ]);
        let names: Vec<_> = request.migrations.iter().map(|m| m.meta.name.as_str()).collect();
        assert_eq!(names, ["elsewhere", "newer", "runs", "waits"]);
        assert_eq!(request.migrations[0].target, "y.a.test");
    }

    #[test]
    fn two_running_migrations_never_both_go_on() {
        let running = |name, begun: bool| {
            let cursor = begun.then(|| json!({"stage": "Listing", "run": 1, "attempt": 1}));
            migration(name, "x", json!({"phase": "Running", "cursor": cursor}))
        };
        for (begun, go_on) in [
            ([false, false], [false, false]),
            ([false, true], [false, true]),
            ([true, false], [true, false]),
            ([true, true], [true, false]),
        ] {
            let all = [running("a", begun[0]), running("b", begun[1])];
            assert_eq!(all.each_ref().map(|m| rival(m, &all).is_none()), go_on);
        }
    }
}
