//! Generates requests that a host could send, to test a plugin with.
//!
//! The values lean to the edges, and each request shrinks towards an empty one. This module holds
//! the trait and the parts that all requests share. Each decision implements it in its own folder.

use proptest::{collection::vec, prelude::*, sample::select};

use crate::{Checked, Context, Decision, Fault, Json, Meta, Pairs, Timestamp};

/// The time around which requests are generated: 2026-01-05T00:00:00Z, a Monday.
pub const EPOCH: Timestamp = Timestamp(1_767_571_200);
const WEEK: i64 = 7 * 24 * 3600;

/// The fields of [`Context`] and [`Meta`] that hold a map or free-form JSON.
const SHARED_OPAQUE_FIELDS: [&str; 4] = ["settings", "labels", "annotations", "extra"];

/// A decision whose plugins `trimtab test` can try without any case file.
pub trait Generate: Decision {
    /// The JSON names of this decision's request fields that hold a map or free-form JSON.
    ///
    /// When a failing request is shrunk, such a field is kept or dropped as a whole.
    const OPAQUE_FIELDS: &'static [&'static str] = &[];

    /// A test that asks a series of questions, each of which follows from the answer before it.
    const SIMULATION: Option<Simulation<Self>> = None;

    /// Generates requests. Their settings are left empty, for the caller to fill in.
    fn requests() -> BoxedStrategy<Self::Request>;
}

/// Whether shrinking must keep or drop the request field of this name as a whole.
pub fn is_opaque<D: Generate>(field: &str) -> bool {
    SHARED_OPAQUE_FIELDS.contains(&field) || D::OPAQUE_FIELDS.contains(&field)
}

/// Asks the plugin that is being tested, and checks its answer.
pub type Ask<'a, D> = &'a dyn Fn(&<D as Decision>::Request) -> Result<Checked<D>, Fault>;

/// The result of a test: a summary if it passed, or else lines that describe the failure.
pub type TestResult = Result<String, Vec<String>>;

/// A test that plays the host's part through a whole scenario, such as a rollout.
pub struct Simulation<D: Decision> {
    /// What the report calls the test.
    pub title: &'static str,
    /// Runs the scenarios once with each of the given settings.
    pub run: fn(&[Json], Ask<'_, D>) -> TestResult,
}

pub(crate) fn one_of(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(words).prop_map(String::from)
}

pub(crate) fn text() -> impl Strategy<Value = String> {
    prop_oneof![20 => one_of(&["", "a", "two words", "größe ✓", "one\ntwo", "\"0\""]), 1 => Just("é".repeat(600))]
}

pub(crate) fn pairs() -> impl Strategy<Value = Pairs> {
    let pair = (one_of(&["app", "tier", "example.test/team"]), one_of(&["", "db", "true", "0"]));
    vec(pair, 0..3).prop_map(Pairs::from_iter)
}

pub(crate) fn past() -> impl Strategy<Value = Timestamp> {
    prop_oneof![0..3_i64, 0..600_i64, 0..WEEK].prop_map(|seconds| EPOCH.plus_seconds(-seconds))
}

pub(crate) fn context() -> impl Strategy<Value = Context> {
    prop_oneof![0..600_i64, 0..WEEK]
        .prop_map(|seconds| Context { now: EPOCH.plus_seconds(seconds), ..Context::default() })
}

pub(crate) fn meta(namespace: &'static str) -> impl Strategy<Value = Meta> {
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
