//! Generates `conditions` requests.

use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{Condition, Conditions, Request, STANDARD_TYPES, Source, Status::*};
use crate::generate::{Generate, context, meta, one_of, past, text};

impl Generate for Conditions {
    fn requests() -> BoxedStrategy<Request> {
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
