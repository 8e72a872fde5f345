//! Each decision's module, and the trait that they share.

use std::{error::Error, fmt::Display, hash::Hash, str::FromStr};

use serde::{Serialize, de::DeserializeOwned};
use trimtab_sdk::{Context, Decision, Explanation, Fault, FaultReason};

use crate::Data;

/// The unit struct is the decision between the `Request` and the `Answer` in scope.
macro_rules! decision {
    ($name:ident) => {
        implements!($name: trimtab_sdk::Decision<Request = Request, Answer = Answer>);
        implements!($name: crate::Auto + Copy);
        const _: $name = $name;
    };
}

mod promotion {
    use trimtab_sdk::{
        Context, Explanation, Meta, Timestamp,
        promotion::{Answer, Migration, Phase, Promotion, Request},
    };

    decision!(Promotion);
    choice!(Phase { Pending, Running, Succeeded, Failed });
    record!(Migration {
        meta: Meta,
        target: String,
        phase: Phase,
        priority: i32,
        started_at: Option<Timestamp>,
        finished_at: Option<Timestamp>,
    });
    record!(Request { context: Context, migrations: Vec<Migration> });
    record!(Answer { promote: Vec<String>, pause: Vec<String>, why: Explanation });

    const _: fn(&Request, Phase) -> Vec<&Migration> =
        |request, phase| request.in_phase(phase).collect();

    #[test]
    fn items() {
        assert_eq!(Phase::default(), Phase::Pending);
    }
}

mod batch {
    use std::{fmt::Display, str::FromStr};

    use trimtab_sdk::{
        Context, Explanation, Meta, Pairs, Timestamp,
        batch::{Answer, Batch, Gate, Pod, Request, Size},
    };

    decision!(Batch);
    choice!(Gate { Proceed, Wait, Abort });
    record!(Pod {
        index: u32,
        labels: Pairs,
        node: String,
        zone: String,
        updated: bool,
        available_since: Option<Timestamp>,
        restarts: u32,
        waiting_reason: Option<String>,
    });
    record!(Request {
        context: Context,
        rollout: Meta,
        workload: Meta,
        images: Pairs,
        previous_images: Pairs,
        started_at: Timestamp,
        replicas: u32,
        batches: Vec<Size>,
        num_batches: Option<u32>,
        released: u32,
        released_at: Option<Timestamp>,
        pods: Vec<Pod>,
    });
    record!(Answer { targets: Vec<u32>, gate: Gate, why: Explanation });

    implements!(Size: crate::Data + Copy + Display + FromStr<Err = String>);
    const _: fn(Size, u32) -> u64 = Size::of;
    const _: fn(Size) -> Option<u32> = |size| match size {
        Size::Pods(number) | Size::Percent(number) => Some(number),
        Size::Rest => None,
    };

    #[test]
    fn items() {
        assert_eq!(Gate::default(), Gate::Wait);
        assert_eq!("25%".parse(), Ok(Size::Percent(25)));
        assert_eq!([Size::Pods(2), Size::Percent(25), Size::Rest].map(|s| s.of(10)), [2, 3, 10]);
    }
}

mod driver {
    use trimtab_sdk::{
        Context, Explanation, Meta, Pairs,
        driver::{Answer, Cluster, Driver, DriverStart, NodeGroup, Registration, Request, Verdict},
    };

    decision!(DriverStart);
    choice!(Registration { Absent, Ours, Foreign });
    choice!(Verdict { Run, Skip, Hold, Conflict });
    record!(Driver {
        meta: Meta,
        platforms: Vec<String>,
        required_gate: Option<String>,
        skip_when: Pairs,
    });
    record!(NodeGroup { labels: Pairs, count: u32 });
    record!(Cluster {
        platform: Option<String>,
        kubernetes_version: String,
        facts: Pairs,
        gates: Pairs<bool>,
        nodes: Vec<NodeGroup>,
    });
    record!(Request {
        context: Context,
        driver: Driver,
        cluster: Cluster,
        registration: Registration,
        installed: bool,
        in_use: bool,
    });
    record!(Answer { verdict: Verdict, why: Explanation });

    #[test]
    fn items() {
        assert_eq!(Registration::default(), Registration::Absent);
        assert_eq!(Verdict::default(), Verdict::Hold);
    }
}

mod conditions {
    use trimtab_sdk::{
        Context, Explanation, Meta, Timestamp,
        conditions::{
            Answer, Condition, Conditions, HOST_TYPES, Merged, Request, STANDARD_TYPES, Source,
            Status,
        },
    };

    decision!(Conditions);
    choice!(Status { True, False, Unknown });
    record!(Condition {
        type_: String,
        status: Status,
        reason: String,
        message: String,
        since: Timestamp,
    });
    record!(Source {
        name: String,
        level: u32,
        critical: bool,
        objects: Vec<Meta>,
        conditions: Vec<Condition>,
        changes: Vec<Timestamp>,
    });
    record!(Request {
        context: Context,
        rollup: Meta,
        sources: Vec<Source>,
        previous: Vec<Condition>,
    });
    record!(Merged { type_: String, status: Status, reason: String, message: String });
    record!(Answer { conditions: Vec<Merged>, why: Explanation });

    type Reports<'a> = Vec<(&'a Source, &'a Condition)>;
    const _: for<'a> fn(&'a Request, &str) -> Reports<'a> = Request::reports;
    const _: fn(&str, Status, &str, &str) -> Merged = Merged::new;
    const _: [&str; 6] = HOST_TYPES;
    const _: [(&str, bool); 4] = STANDARD_TYPES;

    #[test]
    fn items() {
        assert_eq!((Status::default(), Status::from(true)), (Status::Unknown, Status::True));
        assert!(HOST_TYPES.contains(&"Ready") && STANDARD_TYPES.contains(&("Degraded", false)));
    }
}

mod placement {
    use trimtab_sdk::{
        Context, Explanation, Json, Meta,
        placement::{
            Answer, COPY_KINDS, Object, Override, Placement, Request, StandbyPlacement,
            is_built_in, qualified_kind,
        },
    };

    decision!(StandbyPlacement);
    record!(Object { group: String, kind: String, meta: Meta, owner: Option<String>, manifest: Json });
    record!(Request { context: Context, standby: Meta, object: Object });
    record!(Override { path: String, value: Json });
    record!(Answer { placement: Placement, why: Explanation });

    implements!(Placement: crate::Data + Default);
    const _: fn(Placement) -> Vec<Override> = |placement| match placement {
        Placement::Suspend(overrides) => overrides,
        Placement::Copy | Placement::Stash | Placement::Skip => Vec::new(),
    };
    const _: &str = COPY_KINDS;
    const _: fn(&Object) -> String = Object::qualified_kind;
    const _: fn(&str, &str) -> String = qualified_kind;
    const _: fn(&str) -> bool = is_built_in;

    #[test]
    fn items() {
        assert_eq!((Placement::default(), COPY_KINDS), (Placement::Stash, "copyKinds"));
        assert_eq!(qualified_kind("apps", "Deployment"), "Deployment.apps");
        assert!(is_built_in("apps") && !is_built_in("example.com"));
    }

    #[test]
    fn overrides() {
        let mut manifest = schemars::json_schema!({}).to_value();
        let at = |path: &str| Override { path: path.into(), value: String::from("0").into() };
        assert_eq!(at("/spec/replicas").apply(&mut manifest), Ok(()));
        assert_eq!(manifest["spec"]["replicas"], 0);
        assert_eq!(at("/status").apply(&mut manifest).unwrap_err().rule, "override-below-spec");
    }
}

/// Uses each item of the trait with no other bound, and returns the rule that the answer breaks.
///
/// The SDK exports no name for the type of `KIND` or for the error of `check`. So an author can use
/// their values, but cannot implement the trait.
fn broken_rule<D: Decision>(mut request: D::Request, mut answer: D::Answer) -> &'static str {
    fn marker<T: Clone + std::fmt::Debug + Send + Sync + 'static>() {}
    fn message<T>(_: &T)
    where
        T: Clone + std::fmt::Debug + PartialEq + Serialize + DeserializeOwned,
        T: Send + Sync + 'static,
    {
    }
    fn kind<T: Data + Copy + Ord + Hash + Display + FromStr<Err: Error>>(_: T) {}
    fn error<T: crate::Auto + Clone + Eq + Error>(_: &T) {}
    marker::<D>();
    message(&request);
    message(&answer);
    kind(D::KIND);

    let _: &Context = D::context(&request);
    let _: &mut Context = D::context_mut(&mut request);
    let _: &Explanation = D::why(&answer);
    let _: &mut Explanation = D::why_mut(&mut answer);
    let () = D::trim(&mut answer);

    let violation = D::check(&request, &answer).unwrap_err();
    error(&violation);
    let _: &String = &violation.detail;
    assert_eq!(Fault::from(violation.clone()).reason, FaultReason::AnswerRejected);
    violation.rule
}

#[test]
fn the_trait() {
    use trimtab_sdk::batch::Batch;

    let rule = broken_rule::<Batch>(Default::default(), Default::default());
    assert_eq!(rule, "targets-end-at-replicas");
    let name: &'static str = Batch::KIND.name();
    assert_eq!(name, "batch");
}
