use std::{env, process::Command, sync::Arc};

use serde_json::json;
use trimtab_decision::{DecisionKind, FaultReason, Json};
use trimtab_engine::{Engine, Limits, LoadError, MAX_PLUGIN_BYTES, builtin};

fn refusal(bytes: &[u8]) -> String {
    Engine::new().unwrap().load(bytes).err().unwrap().to_string()
}

fn as_component(module: &[u8]) -> Vec<u8> {
    wit_component::ComponentEncoder::default().module(module).unwrap().encode().unwrap()
}

#[test]
fn what_is_not_a_plugin_is_refused_with_the_cause() {
    let module = builtin::bytes("oldest-first").unwrap();
    let component = as_component(module);
    let text = |source: &str| wat::parse_str(source).unwrap();
    for (bytes, words) in [
        (Vec::new(), "empty"),
        (b"<html>".into(), "not WebAssembly"),
        (b"AGFzbQEAAAA=".into(), "base64"),
        (module[..module.len() / 2].into(), "truncated"),
        (component[..component.len() / 2].into(), "truncated"),
        (vec![0; MAX_PLUGIN_BYTES as usize + 1], "larger than 64 MiB"),
        (
            text(r#"(component (import "wasi:http/types@0.2.0" (instance)))"#),
            "imports wasi:http/types@0.2.0, which the host does not provide; if it is from jco or \
            componentize-js, build it with `--disable http fetch-event`",
        ),
        (text("(component (core func (canon context.get i32 0)))"), "build it with `--sync`"),
        (
            text(r#"(module (import "wasi_snapshot_preview1" "sched_yield" (func (result i32))))"#),
            "build it with `trimtab plugin build`",
        ),
        (text("(module)"), "exports no decision"),
        (
            text(
                r#"(component (instance $empty)
                    (export "trimtab:batch/decision@1.0.0" (instance $empty))
                    (export "trimtab:driver/decision@1.0.0" (instance $empty)))"#,
            ),
            "exports both batch and driver",
        ),
        (text(r#"(module (import "env" "launch" (func)))"#), "imports env::launch"),
        (
            text(r#"(component (import "evil:net/dial@1.0.0" (instance)))"#),
            "imports evil:net/dial@1.0.0",
        ),
        (
            text(r#"(component (import "trimtab:plugin/log@2.0.0" (instance)))"#),
            "imports trimtab:plugin/log@2.0.0",
        ),
    ] {
        let refusal = refusal(&bytes);
        assert!(refusal.contains(words), "{words:?} is not in: {refusal}");
    }
}

#[test]
fn a_plugin_built_from_edited_wit_is_refused_at_load() {
    let mut component = as_component(builtin::bytes("oldest-first").unwrap());
    while let Some(at) = component.windows(9).position(|window| window == b"\x08priority") {
        component[at + 1] = b'q';
    }
    assert!(refusal(&component).contains("decide has the wrong type"));
}

#[test]
fn a_component_loads_like_the_module_it_wraps() {
    let component = as_component(builtin::bytes("fixed-steps").unwrap());
    let plugin = Engine::new().unwrap().load(&component).unwrap();
    let accepts = |kind, settings: Json| plugin.accepts(kind, &settings, &Limits::default());

    accepts(DecisionKind::Batch, json!({"strict": true}).into()).unwrap();
    assert!(matches!(
        accepts(DecisionKind::Driver, Json::default()),
        Err(LoadError::WrongDecision { .. })
    ));
    let misspelt = accepts(DecisionKind::Batch, json!({"strikt": true}).into()).unwrap_err();
    assert_eq!(
        misspelt.to_string(),
        "it refuses the settings: strikt: unknown field `strikt`, expected `strict`"
    );
}

#[test]
fn a_digest_is_compiled_once_and_freed_when_unused() {
    let (engine, bytes) = (Engine::new().unwrap(), builtin::bytes("oldest-first").unwrap());
    let (first, second) = (engine.load(bytes).unwrap(), engine.load(bytes).unwrap());
    assert!(Arc::ptr_eq(&first, &second));
    let weak = Arc::downgrade(&first);
    drop((first, second));
    assert!(weak.upgrade().is_none());
}

#[test]
fn with_little_address_space_the_engine_says_why_it_has_no_pool_and_still_calls_plugins() {
    const IS_LIMITED: &str = "TRIMTAB_TEST_ADDRESS_SPACE_IS_LIMITED";
    let engine = Engine::new().unwrap();
    if env::var_os(IS_LIMITED).is_some() {
        let plugin = engine.load(builtin::bytes("oldest-first").unwrap()).unwrap();
        assert_eq!(plugin.describe(&Limits::default()).unwrap().name, "oldest-first");
        println!("no pool: {}", engine.pooling_failure().unwrap());
        return;
    }
    assert_eq!(engine.pooling_failure(), None);

    // A limit applies to a whole process, so this test runs again in one that may map 32 GiB.
    let again = Command::new("sh")
        .args(["-c", r#"ulimit -v 33554432 && exec "$0" --nocapture with_little_address_space"#])
        .arg(env::current_exe().unwrap())
        .env(IS_LIMITED, "1")
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&again.stdout);
    assert!(again.status.success() && stdout.contains("no pool: "), "{again:?}");
}

#[test]
fn memories_count_together() {
    // Two more instances of 40 MiB each, appended to a real plugin's sections.
    let mut component = as_component(builtin::bytes("oldest-first").unwrap());
    let nested = wat::parse_str("(component (core module $m (memory 640)) (core instance (instantiate $m)) (core instance (instantiate $m)))").unwrap();
    let components_before = component_count(&component);
    component.extend([4, u8::try_from(nested.len()).unwrap()].iter().chain(&nested));
    component.extend([5, 4, 1, 0, components_before, 0]);

    let plugin = Engine::new().unwrap().load(&component).unwrap();
    assert_eq!(plugin.describe(&Limits::default()).unwrap_err().reason, FaultReason::OutOfMemory);
    assert!(plugin.describe(&Limits { memory: 100 << 20, ..Limits::default() }).is_ok());
}

/// How many components are nested in this one: each begins with the same header.
fn component_count(component: &[u8]) -> u8 {
    let headers = component.windows(8).filter(|window| *window == &component[..8]).count();
    u8::try_from(headers - 1).unwrap()
}
