//! Generates `promotion` requests.

use proptest::{collection::vec, prelude::*, sample::select};

use super::{Migration, Phase, Phase::*, Promotion, Request};
use crate::{
    Context, Meta,
    generate::{EPOCH, Generate, context, meta, one_of},
};

impl Generate for Promotion {
    fn requests() -> BoxedStrategy<Request> {
        let phase = select(&[Pending, Pending, Pending, Running, Succeeded, Failed][..]);
        let priority = prop_oneof![4 => -2..3, 1 => select(&[i32::MAX, i32::MIN][..])];
        let migration = (
            meta(""),
            one_of(&["secrets", "widgets.example.test", "deployments.apps"]),
            phase,
            priority,
        );
        let request = |(context, drawn): (Context, Vec<(Meta, String, Phase, i32)>)| {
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
                let (started_at, finished_at) = match phase {
                    Pending => (None, None),
                    Running => (Some(meta.created), None),
                    Succeeded | Failed => (Some(meta.created), Some(EPOCH)),
                };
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
