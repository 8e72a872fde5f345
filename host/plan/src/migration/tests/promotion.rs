//! Which migrations the promoter starts, and what it writes to the others.

use std::time::Duration;

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, from_value, json};
use trimtab_api::{Reason, StorageMigration, migration::Phase};
use trimtab_decision::{
    Checked, Decision, Explanation,
    promotion::{Answer, Promotion},
};

use super::{NOW, asked, migration, target};
use crate::{
    Cause,
    conditions::Health,
    effect::Change,
    migration::{
        promotion::{self, PromotionAnswer, PromotionPlan, STALE_RETRY, StartCheck, Update},
        queue::{self, Listing},
        state::{self, FINALIZER, MigrationState},
        upstream::{POLL, Upstream},
    },
    policy::guards::GuardAnswer,
    time,
};

/// An answer that promotes `names`, if that passes the checks.
fn promoting(listing: &Listing, names: &[String]) -> Option<Checked<Promotion>> {
    let answer = Answer { promote: names.into(), ..Answer::default() };
    Checked::new(&queue::request(&listing.all), answer).ok()
}

fn plan(listing: &Listing, names: &[&str], check: &StartCheck) -> PromotionPlan {
    let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
    let answer = promoting(listing, &names).unwrap();
    promotion::plan(listing, Some(&asked(Ok(&answer))), check, NOW)
}

fn confirmed(live: &[StorageMigration], upstream: Vec<Value>, busy: &[&str]) -> StartCheck {
    StartCheck::Confirmed {
        live: live.into(),
        upstream: Upstream(from_value(upstream.into()).unwrap()),
        busy: busy.iter().map(|resource| target(resource)).collect(),
    }
}

/// A StorageVersionMigration whose conditions of these types are True.
fn upstream(resource: &str, types: &[&str]) -> Value {
    let conditions: Vec<_> =
        types.iter().map(|type_| json!({"type": type_, "status": "True"})).collect();
    json!({"metadata": {"name": "theirs"}, "spec": {"resource": target(resource)}, "status": {"conditions": conditions}})
}

fn reason(migration: &StorageMigration) -> Reason {
    state::health(migration).unwrap().1.reason
}

/// The migration once the API server has taken the update's writes, each of which must be guarded.
fn written(update: &Update) -> StorageMigration {
    let mut stored = update.read.clone();
    if let Some(effect) = update.finalizer_write() {
        let Change::Patch { patch, version } = effect.change else { panic!("not a patch") };
        assert_eq!(Some(version.as_str()), stored.metadata.resource_version.as_deref());
        stored.metadata.finalizers = from_value(patch["metadata"]["finalizers"].clone()).unwrap();
        stored.metadata.resource_version = Some("8".into());
    }
    if let Some(effect) = update.status_write(&stored) {
        let Change::ReplaceStatus { object, version } = effect.change else { panic!("no status") };
        assert_eq!(Some(version.as_str()), stored.metadata.resource_version.as_deref());
        stored.status = from_value(object["status"].clone()).unwrap();
    }
    stored
}

fn has_finalizer(migration: &StorageMigration) -> bool {
    migration.metadata.finalizers.iter().flatten().any(|name| name == FINALIZER)
}

#[test]
fn a_pick_starts_only_if_a_second_look_finds_nothing_in_its_way() {
    let listing = Listing::new(vec![migration("m", "x", "Pending")], []);
    let behind = |resource, types: &[&str]| confirmed(&[], vec![upstream(resource, types)], &[]);
    let beside = |resource, phase| confirmed(&[migration("other", resource, phase)], vec![], &[]);
    let (starts, waits) = (Some(Reason::Promoted), Some(Reason::WaitingForUpstream));
    let rows: [(_, _, Option<Duration>); 13] = [
        (confirmed(&[], vec![], &[]), starts.clone(), None),
        (StartCheck::Unconfirmed, None, Some(STALE_RETRY)),
        (
            StartCheck::Failed(Cause::new(Reason::Forbidden, "")),
            Some(Reason::Forbidden),
            Some(POLL),
        ),
        (beside("x", "Running"), None, Some(STALE_RETRY)),
        (beside("x", "Succeeded"), starts.clone(), None),
        (beside("y", "Running"), starts.clone(), None),
        (confirmed(&[], vec![], &["x"]), None, Some(STALE_RETRY)),
        (confirmed(&[], vec![], &["y"]), starts.clone(), None),
        (behind("x", &[]), waits.clone(), Some(POLL)),
        (behind("x", &["Running", "Succeeded"]), waits, Some(POLL)),
        (behind("x", &["Succeeded"]), starts.clone(), None),
        (behind("x", &["Failed"]), starts.clone(), None),
        (behind("y", &["Running"]), starts.clone(), None),
    ];
    for (row, (check, expected, retry_in)) in rows.into_iter().enumerate() {
        let plan = plan(&listing, &["m"], &check);
        let after = plan.updates.first().map(written);
        assert_eq!(
            (after.as_ref().map(reason), plan.retry_in),
            (expected.clone(), retry_in),
            "{row}"
        );
        assert_eq!(after.is_some_and(|after| has_finalizer(&after)), expected == starts, "{row}");
    }
}

#[test]
fn starts_come_first_and_every_other_pending_migration_says_why_it_waits() {
    let mut paused = migration("paused", "x", "Pending");
    paused.spec.paused = true;
    let all = vec![
        migration("behind-a-pick", "x", "Pending"),
        migration("behind-a-run", "y", "Pending"),
        migration("passed-over", "z", "Pending"),
        paused,
        migration("picked", "x", "Pending"),
        migration("runs", "y", "Running"),
    ];
    let listing = Listing::new(all, [migration("unreadable", "z", "Pending")]);
    let plan = plan(&listing, &["picked"], &confirmed(&listing.all, vec![], &["y"]));
    let said = plan.updates.iter().map(written).map(|migration| {
        let Cause { reason, message } = state::health(&migration).unwrap().1;
        format!("{} {reason}: {message}", migration.metadata.name.unwrap())
    });
    assert_eq!(
        Vec::from_iter(said),
        [
            "picked Promoted: ",
            "behind-a-pick Queued: waiting for picked, which migrates the same resource",
            "behind-a-run Queued: waiting for runs, which migrates the same resource",
            "passed-over NotPromoted: ",
            "paused Paused: spec.paused is set",
        ]
    );
}

#[test]
fn with_no_answer_a_pending_migration_is_stalled_and_gives_up_a_finalizer() {
    // A host that was killed between the two writes of a start leaves this behind.
    let mut pending = migration("m", "x", "Pending");
    pending.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let (listing, fault) =
        (Listing::new(vec![pending], []), Cause::new(Reason::Trap, "it trapped"));
    let plan = promotion::plan(&listing, Some(&asked(Err(&fault))), &StartCheck::Unconfirmed, NOW);
    let after = written(&plan.updates[0]);
    assert_eq!(state::health(&after), Some((Health::Stalled, fault)));
    assert!(!has_finalizer(&after));
}

#[test]
fn a_finished_migration_is_queued_again_only_for_field_loss_that_is_now_allowed() {
    for (failed_for, allow_field_loss, phase, expected) in [
        (Reason::FieldLoss, true, Phase::Pending, Reason::Queued),
        (Reason::FieldLoss, false, Phase::Failed, Reason::FieldLoss),
        (Reason::ObjectsRefused, true, Phase::Failed, Reason::ObjectsRefused),
    ] {
        let mut failed = migration("m", "x", "Running");
        MigrationState::failed(Cause::new(failed_for, "")).show(&mut failed, NOW);
        failed.spec.allow_field_loss = allow_field_loss;
        failed.metadata.finalizers = Some(vec![FINALIZER.into()]);
        let listing = Listing::new(vec![failed], []);
        let after =
            written(&promotion::plan(&listing, None, &StartCheck::Unconfirmed, NOW).updates[0]);
        assert_eq!((after.phase(), reason(&after)), (phase, expected));
        assert!(!has_finalizer(&after));
    }
}

/// A migration in any state, and whether the plugin tries to promote it.
#[derive(Clone, Debug)]
struct Drawn {
    resource: &'static str,
    phase: &'static str,
    is_paused: bool,
    is_deleted: bool,
    is_unreadable: bool,
    has_finalizer: bool,
    is_wanted: bool,
}

fn drawn() -> impl Strategy<Value = Drawn> {
    let phase = select(&["Pending", "Pending", "Pending", "Running", "Succeeded", "Failed"][..]);
    let rare = || prop::bool::weighted(0.15);
    (select(&["x", "y", "z"][..]), phase, rare(), rare(), rare(), any::<bool>(), any::<bool>())
        .prop_map(
            |(resource, phase, is_paused, is_deleted, is_unreadable, has_finalizer, is_wanted)| {
                Drawn {
                    resource,
                    phase,
                    is_paused,
                    is_deleted,
                    is_unreadable,
                    has_finalizer,
                    is_wanted,
                }
            },
        )
}

/// Each migration is named for its position in `drawn`.
fn listing_of(drawn: &[Drawn]) -> Listing {
    let (mut readable, mut remains) = (Vec::new(), Vec::new());
    for (index, one) in drawn.iter().enumerate() {
        let mut made = migration(&index.to_string(), one.resource, one.phase);
        made.spec.paused = one.is_paused;
        made.metadata.deletion_timestamp = one.is_deleted.then(|| time::time(NOW));
        made.metadata.finalizers = one.has_finalizer.then(|| vec![FINALIZER.into()]);
        if one.is_unreadable { remains.push(made) } else { readable.push(made) }
    }
    Listing::new(readable, remains)
}

/// Promotes as many of the wanted migrations as the checks let through.
fn greediest_answer(listing: &Listing, drawn: &[Drawn]) -> Checked<Promotion> {
    let mut names = Vec::new();
    for index in (0..drawn.len()).filter(|index| drawn[*index].is_wanted) {
        names.push(index.to_string());
        if promoting(listing, &names).is_none() {
            names.pop();
        }
    }
    promoting(listing, &names).unwrap()
}

proptest! {
    #[test]
    fn no_answer_starts_a_second_migration_of_a_resource_or_one_that_may_not_run(
        drawn in vec(drawn(), 0..8),
        started_meanwhile in select(&["x", "y", "none"][..]),
    ) {
        let listing = listing_of(&drawn);
        let answer = greediest_answer(&listing, &drawn);
        let live = [listing.all.clone(), vec![migration("late", started_meanwhile, "Running")]].concat();
        let check = confirmed(&live, vec![], &[]);

        let running = drawn.iter().filter(|one| one.phase == "Running");
        let mut taken: Vec<_> = running.map(|one| one.resource).chain([started_meanwhile]).collect();
        for update in promotion::plan(&listing, Some(&asked(Ok(&answer))), &check, NOW).updates {
            let before = &drawn[update.read.metadata.name.as_ref().unwrap().parse::<usize>().unwrap()];
            prop_assert!(!before.is_unreadable && before.phase != "Running", "it is not the promoter's");
            let after = written(&update);
            prop_assert_eq!(has_finalizer(&after), after.phase() == Phase::Running);
            if after.phase() == Phase::Running {
                prop_assert!(before.is_wanted && before.phase == "Pending");
                prop_assert!(!before.is_paused && !before.is_deleted);
                prop_assert!(!taken.contains(&before.resource), "two run at once");
                taken.push(before.resource);
            }
        }
    }

    #[test]
    fn a_second_pass_writes_nothing(drawn in vec(drawn(), 0..8)) {
        let mut listing = listing_of(&drawn);
        let answer = greediest_answer(&listing, &drawn);
        let check = confirmed(&listing.all, vec![], &[]);
        for update in promotion::plan(&listing, Some(&asked(Ok(&answer))), &check, NOW).updates {
            let stored = listing.all.iter_mut().find(|one| one.metadata.uid == update.read.metadata.uid);
            *stored.unwrap() = written(&update);
        }

        // The picks are running now, so the plugin has nothing more to promote.
        let answer = promoting(&listing, &[]).unwrap();
        let later = NOW.plus_seconds(60);
        let again = promotion::plan(&listing, Some(&asked(Ok(&answer))), &StartCheck::Unconfirmed, later);
        prop_assert_eq!(again.updates.len(), 0);
    }
}

#[test]
fn paused_migrations_make_no_queue_long() {
    let mut all = vec![migration("runs", "x", "Running"), migration("next", "x", "Pending")];
    for name in ["a", "b", "c"] {
        all.push(migration(name, "x", "Pending"));
        all.last_mut().unwrap().spec.paused = true;
    }
    let plan = plan(&Listing::new(all, []), &[], &StartCheck::Unconfirmed);
    let message = state::health(&plan.updates[0].edited).unwrap().1.message;
    assert_eq!(message, "waiting for runs, which migrates the same resource");
}

#[test]
fn a_queue_takes_a_few_writes_for_each_migration_even_if_a_guard_names_each_start() {
    for count in [10, 40] {
        let name = |number| format!("m{number:02}");
        let mut all: Vec<_> = (0..count).map(|it| migration(&name(it), "x", "Pending")).collect();
        let mut writes = 0;
        for next in 0..count {
            let listing = Listing::new(all.clone(), []);
            let answer = promoting(&listing, &[name(next)]).unwrap();
            let mut shown = queue::request(&all);
            Promotion::narrow_for_guard(&mut shown, Some(&*answer));
            let said = Answer { why: Explanation::new("Allowed", name(next)), ..(*answer).clone() };
            let said = Checked::new(&shown, said).unwrap();
            let guards =
                [GuardAnswer { policy: "g".into(), by: None, answer: Ok((shown.into(), said)) }];
            let decided = PromotionAnswer { guards: &guards, ..asked(Ok(&answer)) };
            let check = confirmed(&all, vec![], &[]);
            for update in promotion::plan(&listing, Some(&decided), &check, NOW).updates {
                let position = all
                    .iter()
                    .position(|it| it.metadata.name == update.read.metadata.name)
                    .unwrap();
                all[position] = written(&update);
                writes += 1;
            }
            assert_eq!(all[next].status.as_ref().unwrap().guards[0].message, name(next));
            MigrationState::succeeded("").show(&mut all[next], NOW);
            all[next].metadata.finalizers = None;
        }
        assert!(writes <= 2 * count + 6, "{writes} for {count}");
    }
}
