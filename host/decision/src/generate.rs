//! Requests that a host could send, leaning to the edges. Each shrinks towards an empty one.

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::json;

use crate::{
    Context, Decision, Meta, Pairs, Timestamp, batch, conditions, driver, placement, promotion,
};

/// 2026-01-05T00:00:00Z, a Monday.
pub const EPOCH: Timestamp = Timestamp(1_767_571_200);
const WEEK: i64 = 7 * 24 * 3600;

pub trait Generate: Decision {
    /// The settings are left empty.
    fn requests() -> BoxedStrategy<Self::Request>;
}

fn one_of(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(words).prop_map(String::from)
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![20 => one_of(&["", "a", "two words", "größe ✓", "one\ntwo", "\"0\""]), 1 => Just("é".repeat(600))]
}

fn pairs() -> impl Strategy<Value = Pairs> {
    let pair = (one_of(&["app", "tier", "example.test/team"]), one_of(&["", "db", "true", "0"]));
    vec(pair, 0..3).prop_map(Pairs::from_iter)
}

fn past() -> impl Strategy<Value = Timestamp> {
    prop_oneof![0..3_i64, 0..600_i64, 0..WEEK].prop_map(|seconds| EPOCH.plus_seconds(-seconds))
}

fn context() -> impl Strategy<Value = Context> {
    prop_oneof![0..600_i64, 0..WEEK]
        .prop_map(|seconds| Context { now: EPOCH.plus_seconds(seconds), ..Context::default() })
}

fn meta(namespace: &'static str) -> impl Strategy<Value = Meta> {
    (one_of(&["a", "db", "web.v2-0"]), pairs(), pairs(), past()).prop_map(
        move |(name, labels, annotations, created)| Meta {
            name,
            namespace: namespace.into(),
            labels,
            annotations,
            created,
        },
    )
}

impl Generate for promotion::Promotion {
    fn requests() -> BoxedStrategy<promotion::Request> {
        use promotion::{Migration, Phase::*, Request};
        let phase = select(&[Pending, Pending, Pending, Running, Succeeded, Failed][..]);
        let priority = prop_oneof![4 => -2..3, 1 => select(&[i32::MAX, i32::MIN][..])];
        let migration = (
            meta(""),
            one_of(&["secrets", "widgets.example.test", "deployments.apps"]),
            phase,
            priority,
        );
        let request = |(context, drawn): (Context, Vec<(Meta, String, promotion::Phase, i32)>)| {
            let mut migrations = Vec::<Migration>::new();
            for (index, (mut meta, target, phase, priority)) in drawn.into_iter().enumerate() {
                // A target has at most one that runs, and one that has finished.
                let is_taken = migrations.iter().any(|other| {
                    other.target == target
                        && other.phase != Pending
                        && (other.phase == Running) == (phase == Running)
                });
                let phase = if is_taken { Pending } else { phase };
                meta.name = format!("{}-{index}", meta.name);
                let (started_at, finished_at) = (
                    (phase != Pending).then_some(meta.created),
                    matches!(phase, Succeeded | Failed).then_some(EPOCH),
                );
                migrations.push(Migration {
                    meta,
                    target,
                    phase,
                    priority,
                    started_at,
                    finished_at,
                });
            }
            Request { context, migrations }
        };
        (context(), vec(migration, 0..12)).prop_map(request).boxed()
    }
}

impl Generate for batch::Batch {
    fn requests() -> BoxedStrategy<batch::Request> {
        use batch::{Pod, Request, Size};
        let size =
            prop_oneof![(1..12_u32).prop_map(Size::Pods), (1..=100_u32).prop_map(Size::Percent)];
        let plan = prop_oneof![
            (vec(size, 0..5), any::<bool>()).prop_map(|(sizes, has_rest)| (
                [sizes, Vec::from_iter(has_rest.then_some(Size::Rest))].concat(),
                None
            )),
            (1..20_u32).prop_map(|count| (Vec::new(), Some(count))),
        ];
        let waiting = option::weighted(0.2, one_of(&["CrashLoopBackOff", "ImagePullBackOff"]));
        let condition = (
            one_of(&["", "north", "south"]),
            option::weighted(0.8, past()),
            prop_oneof![4 => Just(0), 1 => 0..10_u32],
            waiting,
        );
        // Pods that are being replaced, or not yet made, are missing.
        let pods = vec(option::weighted(0.9, condition), 0..8);
        let replicas = prop_oneof![0..4_u32, 0..40_u32, 0..300_u32];
        (context(), meta("default"), replicas, plan, 0..=100_u32, past(), pods)
            .prop_map(
                |(context, meta, replicas, (batches, num_batches), percent, started_at, kinds)| {
                    let released = replicas * percent / 100;
                    let pods =
                        (0..replicas).zip(kinds.into_iter().cycle()).filter_map(|(index, kind)| {
                            let (zone, available_since, restarts, waiting) = kind?;
                            let (updated, waiting_reason) = (
                                index >= replicas - released,
                                waiting.filter(|_| available_since.is_none()),
                            );
                            Some(Pod {
                                index,
                                zone,
                                updated,
                                available_since,
                                restarts,
                                waiting_reason,
                                ..Pod::default()
                            })
                        });
                    let image = |tag| Pairs::from_iter([("main", format!("app:{tag}"))]);
                    Request {
                        context,
                        rollout: meta.clone(),
                        workload: meta,
                        images: image(2),
                        previous_images: image(1),
                        started_at,
                        replicas,
                        batches,
                        num_batches,
                        released,
                        released_at: (released > 0).then_some(started_at),
                        pods: pods.collect(),
                    }
                },
            )
            .boxed()
    }
}

impl Generate for driver::DriverStart {
    fn requests() -> BoxedStrategy<driver::Request> {
        use driver::{Cluster, Driver, NodeGroup, Registration::*, Request};
        let (platform, gate) =
            (|| one_of(&["AWS", "aws", "Azure", "None"]), || one_of(&["Preview", "Other"]));
        let facts = || {
            vec((one_of(&["controlPlaneTopology"]), one_of(&["External", "HighlyAvailable"])), 0..2)
                .prop_map(Pairs::from_iter)
        };
        let driver = (meta(""), vec(platform(), 0..3), option::of(gate()), facts()).prop_map(
            |(meta, platforms, required_gate, skip_when)| Driver {
                meta,
                platforms,
                required_gate,
                skip_when,
            },
        );
        let nodes = vec(
            (pairs(), 1..5000_u32).prop_map(|(labels, count)| NodeGroup { labels, count }),
            0..3,
        );
        let cluster = (
            option::of(platform()),
            one_of(&["v1.34.3", "v1.33.1-eks-0a1b2c3"]),
            facts(),
            vec((gate(), any::<bool>()), 0..3),
            nodes,
        )
            .prop_map(|(platform, kubernetes_version, facts, gates, nodes)| Cluster {
                platform,
                kubernetes_version,
                facts,
                gates: gates.into_iter().collect(),
                nodes,
            });
        (context(), driver, cluster, select(&[Absent, Ours, Foreign][..]), any::<(bool, bool)>())
            .prop_map(|(context, driver, cluster, registration, (installed, in_use))| Request {
                context,
                driver,
                cluster,
                registration,
                installed,
                in_use,
            })
            .boxed()
    }
}

impl Generate for conditions::Conditions {
    fn requests() -> BoxedStrategy<conditions::Request> {
        use conditions::{Condition, Request, STANDARD_TYPES, Source, Status::*};
        let conditions = |reasons: &'static [&'static str]| {
            vec(
                option::of((select(&[True, False, Unknown][..]), one_of(reasons), text(), past())),
                STANDARD_TYPES.len(),
            )
            .prop_map(|drawn| {
                let with_types = drawn
                    .into_iter()
                    .zip(STANDARD_TYPES)
                    .filter_map(|(drawn, (type_, _))| Some((drawn?, type_)));
                with_types
                    .map(|((status, reason, message, since), type_)| Condition {
                        type_: type_.into(),
                        status,
                        reason,
                        message,
                        since,
                    })
                    .collect::<Vec<_>>()
            })
        };
        // Other controllers' reasons need not be legal in a condition of ours.
        let source = (
            any::<bool>(),
            vec(meta("default"), 0..2),
            conditions(&["AsExpected", "CrashLoopBackOff", "", "disk full"]),
            vec(past(), 0..3),
        );
        (context(), meta(""), vec(source, 0..5), conditions(&["AsExpected"]))
            .prop_map(|(context, rollup, sources, previous)| {
                let sources = (0..).zip(sources).map(
                    |(level, (critical, objects, mut conditions, mut changes))| {
                        conditions.retain(|condition| critical || condition.type_ != "Available");
                        changes.sort();
                        Source {
                            name: format!("source-{level}"),
                            level,
                            critical,
                            objects,
                            conditions,
                            changes,
                        }
                    },
                );
                Request { context, rollup, sources: sources.collect(), previous }
            })
            .boxed()
    }
}

impl Generate for placement::StandbyPlacement {
    fn requests() -> BoxedStrategy<placement::Request> {
        const KINDS: &[(&str, &str)] = &[
            ("", "ConfigMap"),
            ("", "Secret"),
            ("", "Service"),
            ("", "PersistentVolumeClaim"),
            ("", "Pod"),
            ("apps", "Deployment"),
            ("apps", "StatefulSet"),
            ("apps", "ReplicaSet"),
            ("apps", "DaemonSet"),
            ("batch", "Job"),
            ("batch", "CronJob"),
            ("autoscaling", "HorizontalPodAutoscaler"),
            ("generated.example.test", "Database"),
            ("generated.example.test", "Deployment"),
        ];
        let owner =
            option::weighted(0.2, one_of(&["Deployment.apps", "Database.generated.example.test"]));
        (context(), meta(""), select(KINDS), meta("shop"), owner, option::of(0..3_u32))
            .prop_map(|(mut context, standby, (group, kind), meta, owner, replicas)| {
                context.extra = Pairs::from_iter([(placement::COPY_KINDS, String::new())]);
                let api_version = format!("{group}/v1");
                let mut manifest = json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind, "metadata": {"name": meta.name, "namespace": meta.namespace}});
                if !matches!(kind, "ConfigMap" | "Secret") {
                    manifest["spec"] = replicas.map_or(json!({}), |replicas| json!({"replicas": replicas}));
                }
                let object = placement::Object { group: group.into(), kind: kind.into(), meta, owner, manifest: manifest.into() };
                placement::Request { context, standby, object }
            })
            .boxed()
    }
}
