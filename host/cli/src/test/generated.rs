//! Any request that a host could send must get an answer that passes its checks, or a plain refusal.

use std::cell::Cell;

use jsonptr::Pointer;
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use serde_json::{Value, json};
use trimtab_decision::{
    FaultReason,
    generate::{Generate, TestResult, is_opaque},
};
use trimtab_engine::WasmDecision;

use super::Tested;

const SHRINK_MILLIS: u32 = 10_000;

/// Tries `count` generated requests. A failure gives the fault and a small request that causes it.
pub fn run<D: WasmDecision + Generate>(tested: &Tested, count: u32, seed: u64) -> TestResult {
    let requests =
        (D::requests(), select(tested.settings.clone())).prop_map(|(mut request, settings)| {
            D::context_mut(&mut request).settings = settings;
            request
        });
    let config = Config {
        cases: count,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: SHRINK_MILLIS,
        max_shrink_iters: 100_000,
        ..Config::default()
    };
    let refused = Cell::new(0);
    let fault_of =
        |request: &D::Request| tested.plugin.decide::<D>(request, &tested.limits).answer.err();
    let outcome = TestRunner::new(config).run(&requests, |request| match fault_of(&request) {
        Some(fault) if fault.reason != FaultReason::PluginError => {
            Err(TestCaseError::fail(fault.to_string()))
        }
        refusal => {
            refused.set(refused.get() + u32::from(refusal.is_some()));
            Ok(())
        }
    });
    match outcome {
        Ok(()) if refused.get() == count => {
            Err(vec!["the plugin returned an error for every one".into()])
        }
        Ok(()) => Ok(format!(
            "{} answered, {} refused with an error",
            count - refused.get(),
            refused.get()
        )),
        Err(TestError::Abort(why)) => Err(vec![why.to_string()]),
        Err(TestError::Fail(why, request)) => {
            let fault = fault_of(&request);
            let is_slow = fault.as_ref().is_some_and(|fault| {
                matches!(fault.reason, FaultReason::Timeout | FaultReason::OutOfFuel)
            });
            let (mut smallest, mut tries) = (json!(request), 0..if is_slow { 10 } else { 500 });
            // It must be the same fault, since another might come from a request that no host sends.
            let mut still_fails = |request: &Value| {
                tries.next().is_some()
                    && serde_json::from_value(request.clone())
                        .is_ok_and(|request| fault_of(&request) == fault)
            };
            drop_fields::<D>(&mut smallest, Pointer::root(), &mut still_fails);
            Err(vec![
                fault.map_or(why.to_string(), |fault| fault.to_string()),
                "as a case:".into(),
                "- name: generated".into(),
                format!("  request: {smallest}"),
                "  expect: {}".into(),
            ])
        }
    }
}

/// Leaves out each field below `pointer` that the fault does not need.
fn drop_fields<D: Generate>(
    request: &mut Value,
    pointer: &Pointer,
    still_fails: &mut impl FnMut(&Value) -> bool,
) {
    let keys: Vec<String> = match pointer.resolve(&*request) {
        Ok(Value::Object(fields)) => fields.keys().cloned().collect(),
        Ok(Value::Array(items)) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => return,
    };
    for key in keys {
        let mut without = request.clone();
        let removed = match pointer.resolve_mut(&mut without) {
            Ok(Value::Object(fields)) => fields.remove(&key),
            _ => None,
        };
        let is_empty = removed
            .as_ref()
            .is_some_and(|value| [json!(""), json!([]), json!({}), json!(false)].contains(value));
        if is_empty || (removed.is_some() && still_fails(&without)) {
            *request = without;
        } else if !is_opaque::<D>(&key) {
            drop_fields::<D>(request, &pointer.with_trailing_token(key.as_str()), still_fails);
        }
    }
}
