//! What the journal, case files and commands learn from each decision's trait.

use serde_json::{from_value, json};
use trimtab_decision::{
    Decision, DecisionKind,
    cases::expectation,
    conditions::Conditions,
    promotion::{self, Promotion},
    substance, with_decision,
};

#[test]
fn every_decision_has_one_name_and_names_its_subject() {
    for &kind in DecisionKind::ALL {
        assert_eq!(with_decision!(kind, D => D::KIND), kind);
        assert_eq!(json!(kind), kind.name());
        assert_eq!(kind.name().parse::<DecisionKind>().unwrap(), kind);
        assert_ne!(kind.subject_kind(), "", "{kind}");
        assert_ne!(with_decision!(kind, D => D::SUBJECT_SHORT_NAME), "", "{kind}");
    }
}

#[test]
fn an_unknown_name_is_answered_with_the_choices() {
    let error = "lunch".parse::<DecisionKind>().unwrap_err().to_string();
    assert!(
        error.starts_with(r#""lunch" is not a decision; choose promotion, batch, "#),
        "{error}"
    );
    assert!(error.ends_with(&format!(" or {}", DecisionKind::ALL.last().unwrap())), "{error}");
}

#[test]
fn names_are_sorted_for_a_comparison_but_keep_their_order_in_a_case() {
    let answer = json!({"promote": ["b", "a"], "pause": ["d", "c"], "why": {"reason": "Any"}});
    assert_eq!(
        substance::<Promotion>(&answer).unwrap(),
        json!({"promote": ["a", "b"], "pause": ["c", "d"], "why": {"recheckAt": null}})
    );
    assert_eq!(
        expectation::<Promotion>(&answer).unwrap(),
        json!({"promote": ["b", "a"], "pause": ["d", "c"], "why": {"recheckAt": null}})
    );
}

#[test]
fn a_case_expects_conditions_without_their_wording() {
    let answer =
        json!({"conditions": [{"type": "A", "status": "True", "reason": "R", "message": "m"}]});
    assert_eq!(
        expectation::<Conditions>(&answer).unwrap(),
        json!({"conditions": [{"type": "A", "status": "True"}], "why": {"recheckAt": null}})
    );
    assert_eq!(expectation::<Conditions>(&json!("no object")), None);
}

#[test]
fn a_promotion_says_what_each_unfinished_migration_does() {
    let rows = [
        ("a", "pending", "starts"),
        ("b", "pending", "waits"),
        ("c", "running", "rests"),
        ("d", "running", "goes on"),
    ];
    let migration = |name, phase| json!({"meta": {"name": name}, "phase": phase});
    let mut migrations = vec![migration("done", "succeeded")];
    migrations.extend(rows.map(|(name, phase, _)| migration(name, phase)));
    let request: promotion::Request = from_value(json!({"migrations": migrations})).unwrap();
    let answer = from_value(json!({"promote": ["a"], "pause": ["c"]})).unwrap();

    for (name, _, effect) in rows {
        assert!(Promotion::decides_about(&request, name));
        assert_eq!(Promotion::effect_on(&request, &answer, name), Some(effect));
    }
    assert!(!Promotion::decides_about(&request, "done"));
    assert!(!Promotion::decides_about(&request, "absent"));
}
