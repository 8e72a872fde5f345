//! Generates `batch` requests.

use proptest::{collection::vec, option, prelude::*};

use super::{Batch, Pod, Request, Size, simulation};
use crate::{
    Pairs,
    generate::{Generate, Simulation, context, meta, one_of, past},
};

impl Generate for Batch {
    const SIMULATION: Option<Simulation<Self>> =
        Some(Simulation { title: "simulated rollouts", run: simulation::run });

    fn requests() -> BoxedStrategy<Request> {
        let by_eviction = (by_partition(), any::<prop::sample::Index>()).prop_map(evicting);
        prop_oneof![2 => by_partition(), 1 => by_eviction].boxed()
    }
}

/// Under eviction the updated pods can be anywhere, so they are moved along by `shift`.
fn evicting((mut request, shift): (Request, prop::sample::Index)) -> Request {
    let mut updated: Vec<bool> = request.pods.iter().map(|pod| pod.updated).collect();
    let shift = shift.index(updated.len() + 1);
    updated.rotate_left(shift);
    for (pod, updated) in request.pods.iter_mut().zip(updated) {
        (pod.updated, pod.node) = (updated, format!("node-{}", pod.index));
    }
    simulation::describe_eviction(&mut request);
    request
}

fn by_partition() -> BoxedStrategy<Request> {
    let size = prop_oneof![(1..12_u32).prop_map(Size::Pods), (1..=100_u32).prop_map(Size::Percent)];
    let plan = prop_oneof![
        (vec(size, 0..5), any::<bool>()).prop_map(|(mut sizes, has_rest)| {
            if has_rest {
                sizes.push(Size::Rest);
            }
            (sizes, None)
        }),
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
                        let updated = index >= replicas - released;
                        let waiting_reason = if available_since.is_none() { waiting } else { None };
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
                    released_at: if released > 0 { Some(started_at) } else { None },
                    pods: pods.collect(),
                }
            },
        )
        .boxed()
}
