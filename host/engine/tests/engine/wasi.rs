use std::{net::TcpListener, time::Duration};

use serde_json::{Value, json};
use trimtab_decision::{FaultReason, batch::Batch};
use trimtab_engine::{Engine, Limits, Outcome};
use trimtab_harness::test_plugin;

fn ask(plugin: &str, request: Value) -> Outcome<Batch> {
    let plugin = Engine::new().unwrap().load(test_plugin(plugin)).unwrap();
    assert!(plugin.interfaces().imports.iter().any(|import| import.starts_with("wasi:")));
    let limits = Limits { timeout: Duration::from_secs(60), ..Limits::default() };
    plugin.decide::<Batch>(&serde_json::from_value(request).unwrap(), &limits)
}

fn pry(extra: Value) -> Outcome<Batch> {
    ask("prying", json!({"context": {"now": "1970-01-02T00:00:00Z", "extra": extra}}))
}

#[test]
fn a_wasi_plugin_sees_nothing_of_the_machine_and_an_hour_s_sleep_moves_only_its_clock() {
    let (file, listener) =
        (tempfile::NamedTempFile::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let within_reach = json!({"file": file.path(), "address": listener.local_addr().unwrap()});
    let (first, second) = (pry(within_reach.clone()), pry(within_reach));
    assert_eq!(
        first.usage.log,
        [
            "files: false false",
            "sockets: false false",
            "environment: 0 0",
            "input: 0",
            "clock: 86400s 3600s"
        ]
    );
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    // The message is drawn at random.
    assert_eq!(first.answer.unwrap().why.message, second.answer.unwrap().why.message);
}

#[test]
fn endless_output_is_cut_and_an_exit_or_a_panic_is_a_fault() {
    let flooded = pry(json!({"then": "flood"}));
    assert!(flooded.answer.is_ok() && flooded.usage.log.concat().len() < 66_000);
    assert_eq!(flooded.usage.log.last().unwrap(), "[log cut at 64 KiB]");
    for (then, words) in
        [("exit", "exited without answering"), ("panic", "the unthinkable happened")]
    {
        let fault = pry(json!({"then": then})).answer.unwrap_err();
        assert!(fault.reason == FaultReason::Trap && fault.message.contains(words), "{fault}");
    }
}

#[test]
fn the_example_ends_a_batch_with_each_zone() {
    let pods: Vec<_> = ["a", "b", "b", "c", "c"]
        .iter()
        .enumerate()
        .map(|(index, zone)| json!({"index": index, "zone": zone}))
        .collect();
    let outcome = ask("zone-by-zone", json!({"replicas": 5, "pods": pods}));
    assert_eq!(outcome.answer.unwrap().targets, [2, 4, 5]);
    assert_eq!(outcome.usage.log[0], r#"a batch ends at pod 3, the last in "c""#);
}
