use serde_json::{Value, from_value, json};
use trimtab_decision::{
    Checked, Fault, FaultReason, cases, conditions::Conditions, document::Document,
};

fn read(cases: Value) -> Result<Vec<cases::Case<trimtab_decision::conditions::Request>>, String> {
    let text = json!({"decision": "conditions", "cases": cases}).to_string();
    cases::read::<Conditions>(&Document::decode(text.as_bytes()).unwrap())
        .map_err(|error| error.to_string())
}

fn differences(
    key: &str,
    expected: Value,
    outcome: &Result<Checked<Conditions>, Fault>,
) -> Vec<String> {
    read(json!([{"name": "n", "request": {}, key: expected}])).unwrap()[0].differences(outcome)
}

#[test]
fn an_expectation_matches_a_part_of_the_answer() {
    let answer = json!({"conditions": [{"type": "A", "status": "True", "reason": "R"}, {"type": "B", "status": "False", "reason": "R"}]});
    let answered = Ok(Checked::new(&Default::default(), from_value(answer).unwrap()).unwrap());
    let expect = |expected| differences("expect", expected, &answered);

    assert!(
        expect(json!({"conditions": [{"type": "B", "status": false}], "why": {"recheckAt": null}}))
            .is_empty()
    );
    assert_eq!(
        expect(json!({"conditions": [{"type": "B", "status": "True"}]})),
        [r#"answer.conditions["B"].status: expected "True", got "False""#]
    );
    for wrong in [json!({"conditions": [{"type": "C"}]}), json!({"conditions": []})] {
        assert_eq!(expect(wrong).len(), 1);
    }
    assert_eq!(
        differences("expectFault", json!("Trap"), &answered),
        ["expected Trap, got an answer"]
    );
}

#[test]
fn a_fault_matches_only_its_own_reason() {
    let trapped = Err(Fault::new(FaultReason::Trap, "oops"));
    assert!(differences("expectFault", json!("Trap"), &trapped).is_empty());
    assert_eq!(
        differences("expectFault", json!("Timeout"), &trapped),
        ["expected Timeout, got Trap: oops"]
    );
    assert_eq!(differences("expect", json!({}), &trapped).len(), 1);
}

#[test]
fn a_file_that_could_not_fail_is_refused() {
    let misspelt = json!([{"name": "n", "request": {}, "expect": {"why": {"recheckat": null}}}]);
    assert!(read(misspelt).unwrap_err().contains("did you mean `recheckAt`"));
    assert!(read(json!([])).unwrap_err().contains("no cases"));
    assert!(read(json!([{"name": "n", "request": {}}])).unwrap_err().contains("either"));
}
