use std::{
    sync::{Arc, Barrier, LazyLock},
    time::{Duration, Instant},
};

use serde_json::json;
use trimtab_decision::{
    DecisionKind, FaultReason,
    promotion::{Migration, Promotion, Request},
};
use trimtab_engine::{Engine, Limits, Outcome, Plugin, builtin};
use trimtab_harness::test_plugin;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new().unwrap());
static UNRULY: LazyLock<Arc<Plugin>> =
    LazyLock::new(|| ENGINE.load(test_plugin("unruly")).unwrap());

/// The default limits, but a busy machine cannot turn another fault into a timeout.
fn patient() -> Limits {
    Limits { timeout: Duration::from_secs(60), ..Limits::default() }
}

fn pending(count: usize) -> Request {
    let migration = |index| {
        let mut migration = Migration { target: "widgets".into(), ..Migration::default() };
        migration.meta.name = format!("m-{index}");
        migration
    };
    Request { migrations: (0..count).map(migration).collect(), ..Request::default() }
}

fn ask(mode: &str, limits: Limits) -> Outcome<Promotion> {
    let mut request = pending(2);
    request.context.settings = json!({"mode": mode}).into();
    UNRULY.decide(&request, &limits)
}

#[test]
fn each_misbehaviour_has_its_fault_and_spoils_no_later_call() {
    for (mode, reason, words) in [
        ("spin", FaultReason::OutOfFuel, "fuel"),
        ("hoard", FaultReason::OutOfMemory, "67108864"),
        ("overflow", FaultReason::Trap, "stack"),
        ("panic", FaultReason::Trap, "the unthinkable happened"),
        ("flood", FaultReason::AnswerTooLarge, "4 MiB"),
        ("promote-all", FaultReason::AnswerRejected, "one-per-target"),
        ("refuse", FaultReason::PluginError, "not today"),
    ] {
        let fault = ask(mode, patient()).answer.unwrap_err();
        assert_eq!(fault.reason, reason, "{mode}: {fault}");
        assert!(fault.message.contains(words), "{fault}");
        assert!(ask("echo", patient()).answer.is_ok());
    }
}

#[test]
fn the_clock_stops_what_fuel_would_not() {
    let limits = Limits { fuel: Some(u64::MAX), timeout: Duration::from_millis(50), ..patient() };
    assert_eq!(ask("spin", limits).answer.unwrap_err().reason, FaultReason::Timeout);
}

#[test]
fn the_same_call_uses_the_same_fuel_and_memory() {
    let [first, second] = [(); 2].map(|()| ask("echo", patient()).usage);
    assert_eq!((first.fuel, first.memory), (second.fuel, second.memory));
    let short = Limits { fuel: Some(first.fuel / 2), ..patient() };
    assert_eq!(ask("echo", short).answer.unwrap_err().reason, FaultReason::OutOfFuel);
}

#[test]
fn a_call_finds_nothing_that_an_earlier_one_left() {
    for _ in 0..3 {
        assert_eq!(ask("remember", patient()).answer.unwrap().why.message, "0");
    }
}

#[test]
fn fuel_grows_with_the_request() {
    let spent = |count| {
        let mut request = pending(count);
        request.context.settings = json!({"mode": "spin"}).into();
        UNRULY.decide::<Promotion>(&request, &patient()).usage.fuel
    };
    assert!(spent(1000) - spent(0) >= 1000 * "widgets".len() as u64 * 2000);
    let plugin = ENGINE.load(builtin::bytes("oldest-first").unwrap()).unwrap();
    assert_eq!(
        plugin.decide::<Promotion>(&pending(50_000), &patient()).answer.unwrap().promote,
        ["m-0"]
    );
}

#[test]
fn a_long_log_is_cut_with_a_mark_and_the_answer_stands() {
    let outcome = ask("chatter", patient());
    let (mark, lines) = outcome.usage.log.split_last().unwrap();
    assert!(outcome.answer.is_ok());
    assert_eq!(mark, "[log cut at 64 KiB]");
    assert!((60_000..=65_536).contains(&lines.concat().len()));
}

#[test]
fn more_callers_than_the_pool_has_room_for_wait_their_turn() {
    let limits = Limits { fuel: Some(u64::MAX), timeout: Duration::from_millis(100), ..patient() };
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| {
                assert_eq!(ask("spin", limits).answer.unwrap_err().reason, FaultReason::Timeout)
            });
        }
    });
}

/// In a process of 256 MiB, where one call may have 128.
static CRAMPED: LazyLock<Arc<Plugin>> = LazyLock::new(|| {
    Engine::with_memory_limit(256 << 20).unwrap().load(test_plugin("unruly")).unwrap()
});

fn declaring_2_gib() -> Limits {
    Limits { memory: 2 << 30, fuel: Some(u64::MAX), ..patient() }
}

fn fill(mebibytes: u64) -> Outcome<Promotion> {
    let mut request = pending(2);
    request.context.settings = json!({"mode": "echo", "ballast": mebibytes}).into();
    CRAMPED.decide(&request, &declaring_2_gib())
}

#[test]
fn a_greedy_call_faults_at_what_the_process_can_spare_and_its_neighbours_do_not() {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let Outcome { answer, usage } = fill(300);
                let fault = answer.unwrap_err();
                assert_eq!(fault.reason, FaultReason::OutOfMemory);
                assert!(fault.message.contains("the host can spare 134217728"), "{fault}");
                assert!(usage.memory <= 128 << 20);
            });
            // Each of these fits alone, and together they do not.
            for mebibytes in [0, 5, 5, 100] {
                scope.spawn(move || fill(mebibytes).answer.unwrap());
            }
        }
    });
}

#[test]
fn checking_settings_is_within_the_budget_too() {
    let check = |mebibytes: u64| {
        let settings = json!({"mode": "echo", "ballastInCheck": mebibytes}).into();
        CRAMPED.accepts(DecisionKind::Promotion, &settings, &declaring_2_gib())
    };
    assert!(check(100).is_ok());
    assert_eq!(check(300).unwrap_err().reason(), "OutOfMemory");
}

/// Starts more endless calls than there are instances, each with `ballast` MiB, and asks quick questions
/// of the same engine. Returns how many of the endless ones had ended by the last answer.
fn slow_calls_ended_before_quick_ones(engine: &Engine, ballast: u64) -> usize {
    let plugin = engine.load(test_plugin("unruly")).unwrap();
    let ask = |mode: &str, timeout: u64| {
        let mut request = pending(2);
        request.context.settings = json!({"mode": mode, "ballast": ballast}).into();
        let limits = Limits { timeout: Duration::from_secs(timeout), ..declaring_2_gib() };
        plugin.decide::<Promotion>(&request, &limits).answer
    };
    let all_started = Barrier::new(18);
    std::thread::scope(|scope| {
        let slow = [(); 17].map(|()| {
            scope.spawn(|| {
                all_started.wait();
                // Giving way is no fault, so each gets its whole time in the end.
                assert_eq!(ask("spin", 4).unwrap_err().reason, FaultReason::Timeout);
            })
        });
        all_started.wait();
        // It keeps asking, so that it also asks once the others have taken all that they can.
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(1) {
            ask("echo", 60).unwrap();
        }
        slow.iter().filter(|call| call.is_finished()).count()
    })
}

#[test]
fn slow_calls_cannot_keep_every_instance() {
    assert_eq!(slow_calls_ended_before_quick_ones(&Engine::new().unwrap(), 0), 0);
}

#[test]
fn slow_calls_cannot_keep_all_the_memory_of_small_calls() {
    // Small calls share 32 MiB here.
    assert_eq!(
        slow_calls_ended_before_quick_ones(&Engine::with_memory_limit(256 << 20).unwrap(), 1),
        0
    );
}
