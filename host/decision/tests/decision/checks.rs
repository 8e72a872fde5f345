use serde_json::{Value, from_value, json};
use trimtab_decision::{
    Checked, Decision, Timestamp,
    batch::Batch,
    conditions::Conditions,
    driver::DriverStart,
    placement::{Override, StandbyPlacement},
    promotion::{self, Promotion},
};

const ALLOWED: &str = "allowed";

#[track_caller]
fn assert_rules<D: Decision>(request: Value, rows: &[(Value, &str)]) {
    let request = from_value(request).unwrap();
    for (answer, expected) in rows {
        let checked = Checked::<D>::new(&request, from_value(answer.clone()).unwrap());
        assert_eq!(
            checked.map_or_else(|violation| violation.rule, |_| ALLOWED),
            *expected,
            "{answer}"
        );
    }
}

#[test]
fn promotion_runs_one_migration_per_target() {
    let migration =
        |name, target, phase| json!({"meta": {"name": name}, "target": target, "phase": phase});
    let migrations = [
        migration("a1", "a", "pending"),
        migration("a2", "a", "pending"),
        migration("b1", "b", "running"),
        migration("b2", "b", "pending"),
        migration("c1", "c", "failed"),
    ];
    assert_rules::<Promotion>(
        json!({"migrations": migrations}),
        &[
            (json!({"promote": ["a2"], "pause": ["b1"]}), ALLOWED),
            (json!({"promote": ["a1", "a2"]}), "one-per-target"),
            (json!({"promote": ["b2"], "pause": ["b1"]}), "one-per-target"),
            (json!({"promote": ["a1", "a1"]}), "named-once"),
            (json!({"promote": ["ghost"]}), "known-migration"),
            (json!({"pause": ["ghost"]}), "known-migration"),
            (json!({"promote": ["c1"]}), "promote-pending"),
            (json!({"pause": ["a1"]}), "pause-running"),
        ],
    );
}

#[test]
fn every_explanation_is_legal_and_looks_ahead() {
    assert_rules::<Promotion>(
        json!({"context": {"now": "2026-01-10T14:00:00Z"}}),
        &[
            (json!({"why": {"reason": "Fine", "recheckAt": "2026-01-10T14:00:01Z"}}), ALLOWED),
            (json!({"why": {"recheckAt": "2026-01-10T15:00:00+01:00"}}), "recheck-in-future"),
            (json!({"why": {"reason": "not fine"}}), "legal-reason"),
        ],
    );
    let mut answer = promotion::Answer::default();
    answer.why.recheck_at = Some(Timestamp(i64::MAX));
    assert!(Checked::<Promotion>::new(&Default::default(), answer).is_err());
}

#[test]
fn batch_targets_rise_to_the_replica_count() {
    assert_rules::<Batch>(
        json!({"replicas": 5}),
        &[
            (json!({"targets": [0, 2, 2, 5]}), ALLOWED),
            (json!({"targets": [3, 2, 5]}), "targets-never-fall"),
            (json!({"targets": [2, 4]}), "targets-end-at-replicas"),
            (json!({"targets": [2, 6]}), "targets-end-at-replicas"),
            (json!({"targets": []}), "targets-end-at-replicas"),
            (json!({"targets": vec![5; 1001]}), "bounded-targets"),
        ],
    );
}

#[test]
fn an_order_names_each_pod_at_most_once_and_matters_only_under_eviction() {
    let answer = |order: &str| json!({"targets": [3], "why": {"extra": {"order": order}}});
    let mut request = json!({"replicas": 3, "pods": [{"index": 0}, {"index": 2}]});
    assert_rules::<Batch>(request.clone(), &[(answer("by size"), ALLOWED)]);
    request["context"] = json!({"extra": {"eviction": "{}"}});
    assert_rules::<Batch>(
        request,
        &[
            (answer("[2, 0]"), ALLOWED),
            (answer("[]"), ALLOWED),
            (answer("2, 0"), "order-is-a-list"),
            (answer(r#"["db-0"]"#), "order-is-a-list"),
            (answer("[-1]"), "order-is-a-list"),
            (answer("[1]"), "order-names-pods"),
            (answer("[0, 2, 0]"), "order-has-no-repeats"),
        ],
    );
    let substance = |order| trimtab_decision::substance::<Batch>(&answer(order));
    assert_eq!(substance("[2,0]"), substance("[2, 0]"));
    assert_ne!(substance("[2, 0]"), substance("[0, 2]"));
}

#[test]
fn a_foreign_driver_is_never_run() {
    let rows = [
        (json!({"verdict": "run"}), "never-run-foreign"),
        (json!({"verdict": "conflict"}), ALLOWED),
    ];
    assert_rules::<DriverStart>(json!({"registration": "foreign"}), &rows);
    assert_rules::<DriverStart>(
        json!({"registration": "ours"}),
        &[(json!({"verdict": "run"}), ALLOWED)],
    );
}

#[test]
fn merged_conditions_are_valid_in_kubernetes() {
    let with = |types: &[&str], reason: &str| json!({"conditions": types.iter().map(|type_| json!({"type": type_, "reason": reason})).collect::<Value>()});
    assert_rules::<Conditions>(
        json!({}),
        &[
            (with(&["Available", "a.test/B"], "Up"), ALLOWED),
            (with(&["A", "A"], "Up"), "one-per-type"),
            (with(&["two words"], "Up"), "legal-type"),
            (with(&["Ready"], "Up"), "reserved-type"),
            (with(&["A"], ""), "legal-reason"),
            (with(&["A"; 33], "Up"), "bounded-conditions"),
        ],
    );
}

#[test]
fn long_messages_are_cut_and_not_refused() {
    let long = "é".repeat(25_000);
    let answer = json!({"conditions": [{"type": "A", "reason": "B", "message": long}], "why": {"message": long}});
    let checked =
        Checked::<Conditions>::new(&Default::default(), from_value(answer).unwrap()).unwrap();
    assert_eq!((checked.conditions[0].message.len(), checked.why.message.len()), (32_767, 2_047));
}

#[test]
fn an_override_follows_its_pointer_and_creates_objects_on_the_way() {
    for (path, spec) in [
        ("/spec/list/1", json!({"list": [1, 0]})),
        ("/spec/new/0", json!({"list": [1, 2], "new": {"0": 0}})),
        ("/spec/a~1b~0c~01", json!({"list": [1, 2], "a/b~c~1": 0})),
        ("/spec/a~b", json!({"list": [1, 2], "a~b": 0})),
    ] {
        let mut manifest = json!({"spec": {"list": [1, 2]}});
        Override { path: path.into(), value: json!(0).into() }.apply(&mut manifest).unwrap();
        assert_eq!(manifest["spec"], spec, "{path}");
    }
}

#[test]
fn a_placed_workload_stays_dormant() {
    let object = |group, kind| json!({"object": {"group": group, "kind": kind, "manifest": {"spec": {"replicas": 3}}}});
    let suspend =
        |path, value: Value| json!({"placement": {"suspend": [{"path": path, "value": value}]}});
    let copy = json!({"placement": "copy"});
    assert_rules::<StandbyPlacement>(
        object("apps", "Deployment"),
        &[
            (suspend("/spec/replicas", json!(0)), ALLOWED),
            (json!({"placement": "stash"}), ALLOWED),
            (copy.clone(), "stays-dormant"),
            (suspend("/spec/replicas", Value::Null), "stays-dormant"),
            (suspend("/spec/paused", json!(true)), "stays-dormant"),
            (suspend("/metadata/name", json!("other")), "override-below-spec"),
            (suspend("/spec/replicas/deeper", json!(0)), "override-fits"),
        ],
    );
    assert_rules::<StandbyPlacement>(
        object("batch", "CronJob"),
        &[(suspend("/spec/suspend", json!(true)), ALLOWED)],
    );
    assert_rules::<StandbyPlacement>(
        object("apps", "DaemonSet"),
        &[(suspend("/spec/replicas", json!(0)), "stays-dormant")],
    );
    assert_rules::<StandbyPlacement>(object("", "Service"), &[(copy, ALLOWED)]);
}
