//! The module `testing`.

use std::{fmt::Debug, ops::Deref};

use trimtab_sdk::{
    Decision, Fault, FaultReason, Plugin, Timestamp,
    batch::Batch,
    conditions::{Conditions, Merged, Status},
    driver::{DriverStart, Verdict},
    placement::{Placement, StandbyPlacement},
    promotion::{Phase, Promotion},
    testing::{self, Builder},
};

use crate::plugins::{self, ByHand};

implements!(Builder<Batch>: crate::Auto);

const _: fn() -> Builder<Promotion> = testing::promotion;
const _: fn(u32) -> Builder<Batch> = testing::batch;
const _: fn(&str) -> Builder<DriverStart> = testing::driver;
const _: fn() -> Builder<Conditions> = testing::conditions;
const _: fn(&str) -> Builder<StandbyPlacement> = testing::placement;
const _: fn(&[u8]) = testing::assert_cases::<ByHand>;

type Reports<'a> = &'a [(&'a str, bool)];
const _: fn(Builder<Promotion>, &str, &str, Phase) -> Builder<Promotion> = Builder::migration;
const _: fn(Builder<Batch>, u32, i64) -> Builder<Batch> = Builder::updated;
const _: fn(Builder<DriverStart>, &str) -> Builder<DriverStart> = Builder::platform;
const _: fn(Builder<DriverStart>, u32) -> Builder<DriverStart> = Builder::nodes;
const _: fn(Builder<Conditions>, &str, Reports) -> Builder<Conditions> = Builder::source;

/// Uses what every builder has, with no other bound.
fn ask<D: Decision, P: Plugin<Decision = D>>(builder: Builder<D>) -> Result<D::Answer, Fault> {
    let _: fn(Builder<D>, &str) -> Builder<D> = Builder::at;
    let _: fn(Builder<D>, &str) -> Builder<D> = Builder::settings;
    let _: fn(Builder<D>, &str, &str) -> Builder<D> = Builder::reference;
    let _: fn(Builder<D>) -> D::Request = Builder::build;
    let _: fn(&[u8]) = testing::assert_cases::<P>;
    let once = String::new();
    let builder: Builder<D> = builder.edit(|_: &mut D::Request| drop(once));
    Ok(builder.decide::<P>()?.into_answer())
}

#[test]
fn context() {
    assert_eq!(testing::promotion().build().context.now, Timestamp(1_768_053_600));
    let builder = testing::conditions().at("1970-01-01T00:01:00Z").settings("a: 1");
    let context = builder.reference("flags", "{b: true}").build().context;
    assert_eq!((context.now, context.settings.as_str()), (Timestamp(60), r#"{"a":1}"#));
    assert_eq!(context.references.get("flags").unwrap().as_str(), r#"{"b":true}"#);
}

#[test]
fn promotion() {
    let ask = ask::<_, plugins::promotion::Exported>;
    let one = || testing::promotion().migration("a", "secrets", Phase::Pending);
    assert_eq!(ask(one()).unwrap().promote, ["a"]);
    let fault = ask(one().migration("b", "secrets", Phase::Running)).unwrap_err();
    assert_eq!(fault.reason, FaultReason::AnswerRejected);
}

#[test]
fn batch() -> Result<(), Fault> {
    let request = testing::batch(3).updated(1, 60).settings("first: 2").build();
    assert_eq!(request.pods.iter().map(|p| p.updated).collect::<Vec<_>>(), [false, false, true]);
    assert_eq!((request.released, request.released_at), (1, Some(Timestamp(1_768_053_540))));

    fn checked<T: crate::Auto + Clone + Debug + Deref<Target = trimtab_sdk::batch::Answer>>(_: &T) {
    }
    let answer = testing::decide::<plugins::batch::Exported>(&request)?;
    checked(&answer);
    assert_eq!(answer.targets, [2, 3]);
    Ok(())
}

#[test]
fn driver() {
    let ask = ask::<_, plugins::driver::Exported>;
    let disk = || testing::driver("disk.example.com").nodes(3);
    assert_eq!(disk().build().cluster.nodes[0].count, 3);
    assert_eq!(ask(disk().platform("AWS")).unwrap().verdict, Verdict::Run);
    assert_eq!(ask(disk()), Err(Fault::new(FaultReason::PluginError, "no platform")));
    assert_eq!(disk().decide::<ByHand>().unwrap().verdict, Verdict::Hold);
}

#[test]
fn conditions() {
    let builder = testing::conditions().source("db", &[("Available", false)]);
    let builder = builder.source("api", &[("Available", true)]);
    let answer = ask::<_, plugins::conditions::Exported>(builder).unwrap();
    assert_eq!(answer.conditions, [Merged::new("Available", Status::False, "First", "db")]);
}

#[test]
fn placement() {
    let ask = ask::<_, plugins::placement::Exported>;
    let service = testing::placement("{apiVersion: v1, kind: Service, metadata: {name: web}}");
    assert_eq!(ask(service).unwrap().placement, Placement::Copy);
    let running =
        testing::placement("{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 1}}");
    assert_eq!(ask(running).unwrap_err().reason, FaultReason::AnswerRejected);
}

#[test]
fn cases() {
    testing::assert_cases::<plugins::batch::Exported>(
        b"
decision: batch
cases:
  - {name: a, request: {replicas: 4, context: {settings: {first: 1}}}, expect: {targets: [1, 4]}}
  - {name: b, request: {replicas: 4}, expectFault: PluginError}
",
    );
}

#[test]
#[should_panic(expected = "wrong verdict")]
fn a_failing_case_panics() {
    let file =
        b"{decision: driver, cases: [{name: wrong verdict, request: {}, expect: {verdict: run}}]}";
    testing::assert_cases::<ByHand>(file);
}
