//! Whatever answer passes the checks, acting on it breaks no guarantee. Each guarantee is stated here
//! in its own terms, and not by the rules' code.

use std::cell::Cell;

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};
use trimtab_decision::{
    Checked, Explanation, Timestamp, batch, conditions, driver,
    generate::{EPOCH, Generate},
    placement, promotion,
};

fn explanations() -> impl Strategy<Value = Explanation> {
    let time = prop_oneof![any::<i64>(), (0..700_000_i64).prop_map(|seconds| EPOCH.0 + seconds)]
        .prop_map(Timestamp);
    (reasons(), messages(), proptest::option::weighted(0.2, time))
        .prop_map(|(reason, message, time)| Explanation::new(reason, message).recheck_at(time))
}

fn reasons() -> impl Strategy<Value = String> {
    prop_oneof![8 => "[A-Z][a-z]{0,4}", 1 => "\\PC{0,3}", 1 => Just("A".repeat(2000))]
}

fn messages() -> impl Strategy<Value = String> {
    prop_oneof![20 => "\\PC{0,8}", 1 => Just("é".repeat(20_000))]
}

fn is_kubernetes_reason(reason: &str) -> bool {
    reason.len() <= 1024
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && reason.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
}

fn holds<D: Generate, S: Strategy<Value = D::Answer>>(
    answers: impl Fn(&D::Request) -> S,
    guarantee: impl Fn(&D::Request, &D::Answer),
) {
    let pairs =
        D::requests().prop_flat_map(|request| (answers(&request), explanations(), Just(request)));
    let (passed, refused) = (Cell::new(0), Cell::new(0));
    let config = Config { cases: 2000, rng_seed: RngSeed::Fixed(0), ..Config::default() };
    let outcome = TestRunner::new(config).run(&pairs, |(mut answer, why, request)| {
        *D::why_mut(&mut answer) = why;
        let checked = Checked::<D>::new(&request, answer);
        (if checked.is_ok() { &passed } else { &refused }).update(|count| count + 1);
        if let Ok(answer) = checked {
            let why = D::why(&answer);
            assert!(why.reason.is_empty() || is_kubernetes_reason(&why.reason));
            assert!(
                why.message.len() <= 2048
                    && why.recheck_at.is_none_or(|time| time > D::context(&request).now)
            );
            guarantee(&request, &answer);
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(
        passed.get() > 100 && refused.get() > 100,
        "{passed:?} passed and {refused:?} were refused"
    );
}

#[test]
fn no_promotion_leaves_two_running_for_one_resource_or_revives_a_finished_one() {
    use promotion::{Answer, Phase::*, Promotion};
    holds::<Promotion, _>(
        |request| {
            let names: Vec<_> = request
                .migrations
                .iter()
                .map(|m| m.meta.name.clone())
                .chain(["stranger".into()])
                .collect();
            (vec(select(names.clone()), 0..4), vec(select(names), 0..2))
                .prop_map(|(promote, pause)| Answer { promote, pause, ..Answer::default() })
        },
        |request, answer| {
            let started: Vec<_> = request
                .migrations
                .iter()
                .filter(|m| answer.promote.contains(&m.meta.name))
                .collect();
            assert!(
                started.len() == answer.promote.len() && started.iter().all(|m| m.phase == Pending)
            );
            let mut targets: Vec<_> =
                request.in_phase(Running).chain(started).map(|m| &m.target).collect();
            targets.sort();
            assert!(targets.is_sorted_by(|a, b| a < b));
        },
    );
}

#[test]
fn no_targets_go_back_or_beyond_the_set() {
    use batch::{Answer, Batch};
    holds::<Batch, _>(
        |request| {
            vec(prop_oneof![4 => 0..=request.replicas, 4 => Just(request.replicas), 1 => any::<u32>()], 0..4).prop_map(|targets| Answer { targets, ..Answer::default() })
        },
        |request, answer| {
            assert!(
                answer.targets.is_sorted()
                    && answer.targets.iter().max() == Some(&request.replicas)
            )
        },
    );
}

#[test]
fn no_verdict_installs_over_a_foreign_driver() {
    use driver::{Answer, DriverStart, Registration, Verdict::*};
    holds::<DriverStart, _>(
        |_| {
            select(&[Run, Skip, Hold, Conflict][..])
                .prop_map(|verdict| Answer { verdict, ..Answer::default() })
        },
        |request, answer| {
            assert_ne!((request.registration, answer.verdict), (Registration::Foreign, Run))
        },
    );
}

#[test]
fn no_merge_gives_a_status_that_kubernetes_would_refuse_or_speaks_for_the_host() {
    use conditions::{Answer, Conditions, Merged, Status};
    holds::<Conditions, _>(
        |_| {
            let merged = (
                select(
                    &["Available", "Degraded", "a.test/B", "Ready", "Stalled", "", "two words"][..],
                ),
                reasons(),
                messages(),
            );
            let merged = merged.prop_map(|(type_, reason, message)| {
                Merged::new(type_, Status::True, &reason, &message)
            });
            vec(merged, 0..4).prop_map(|conditions| Answer { conditions, ..Answer::default() })
        },
        |_, answer| {
            for merged in &answer.conditions {
                assert!(["Available", "Degraded", "a.test/B"].contains(&merged.type_.as_str()));
                assert!(is_kubernetes_reason(&merged.reason) && merged.message.len() <= 32_768);
                assert_eq!(
                    answer.conditions.iter().filter(|other| other.type_ == merged.type_).count(),
                    1
                );
            }
        },
    );
}

#[test]
fn no_placement_starts_pods_renames_an_object_or_stashes_a_secret() {
    use placement::{Answer, Override, Placement::*, StandbyPlacement};
    holds::<StandbyPlacement, _>(
        |_| {
            let path = select(
                &[
                    "/spec/replicas",
                    "/spec/suspend",
                    "/spec/replicas/x",
                    "/spec",
                    "/spec/",
                    "/metadata/name",
                    "/kind",
                    "",
                ][..],
            );
            let value =
                select(&["0", "0", "1", "0.5", "\"0\"", "true", "false", "null", "{}", "{"][..]);
            let change = (path, value).prop_map(|(path, value)| Override {
                path: path.into(),
                value: value.to_owned().into(),
            });
            prop_oneof![1 => select(vec![Copy, Stash, Skip]), 3 => vec(change, 0..3).prop_map(Suspend)].prop_map(|placement| Answer { placement, ..Answer::default() })
        },
        |request, answer| {
            let kind = request.object.qualified_kind();
            let original: Value = request.object.manifest.parse().unwrap();
            let mut written = original.clone();
            match &answer.placement {
                Skip => return,
                Stash => return assert_ne!(kind, "Secret"),
                Copy => assert!(!kind.ends_with(".test"), "a custom resource is copied awake"),
                Suspend(changes) => {
                    changes.iter().for_each(|change| change.apply(&mut written).unwrap())
                }
            }
            assert_eq!(
                (&written["metadata"], &written["kind"]),
                (&original["metadata"], &original["kind"])
            );
            match kind.as_str() {
                "Deployment.apps" | "StatefulSet.apps" | "ReplicaSet.apps" => {
                    assert_eq!(written["spec"]["replicas"], json!(0))
                }
                "Job.batch" | "CronJob.batch" => assert_eq!(written["spec"]["suspend"], true),
                _ => assert!(
                    !["Pod", "DaemonSet.apps", "HorizontalPodAutoscaler.autoscaling"]
                        .contains(&kind.as_str())
                ),
            }
        },
    );
}
