//! When passes run. The clock is paused, so a sleep takes no time and only moves it on.

use std::{collections::BTreeSet, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::Reason;
use trimtab_plan::Cause;

use super::{ReconcileResult, Reconciler, Trigger, Wakeup, reconcile_forever};
use crate::error::ReconcileError;

#[derive(Clone)]
struct Recorder {
    result: fn() -> ReconcileResult,
    passes: Arc<Mutex<Vec<Instant>>>,
    reports: Arc<Mutex<Vec<Cause>>>,
}

impl Reconciler for Recorder {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.passes.lock().push(Instant::now());
        (self.result)()
    }

    async fn report(&mut self, cause: Cause) {
        self.reports.lock().push(cause);
    }
}

impl Recorder {
    /// The time before each pass but the first.
    fn gaps(&self) -> Vec<Duration> {
        self.passes.lock().windows(2).map(|pair| pair[1] - pair[0]).collect()
    }
}

fn start(result: fn() -> ReconcileResult) -> (Recorder, Wakeup, AbortOnDropHandle<()>) {
    let recorder = Recorder { result, passes: Arc::default(), reports: Arc::default() };
    let wakeup = Wakeup::default();
    let task =
        reconcile_forever("Kind".into(), "shop/web".into(), recorder.clone(), wakeup.clone());
    (recorder, wakeup, AbortOnDropHandle::new(tokio::spawn(task)))
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn fail() -> ReconcileResult {
    Err(Cause::new(Reason::Forbidden, "no").into())
}

#[tokio::test(start_paused = true)]
async fn a_change_after_a_quiet_time_is_acted_on_at_once_and_a_burst_causes_one_more_pass() {
    let (recorder, wakeup, _task) = start(|| Ok(None));
    sleep(millis(1000)).await;
    for _ in 0..20 {
        wakeup.wake(Trigger::ObjectChanged);
        sleep(millis(2)).await;
    }
    sleep(millis(60_000)).await;
    assert_eq!(recorder.gaps(), [millis(1000), Recorder::DEBOUNCE]);
}

#[tokio::test(start_paused = true)]
async fn a_pass_runs_again_when_it_asked_to() {
    let (recorder, _wakeup, _task) = start(|| Ok(Some(millis(700))));
    sleep(millis(1500)).await;
    assert_eq!(recorder.gaps(), [millis(700), millis(700)]);
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_with_jitter_however_often_the_object_is_woken() {
    let started: Vec<_> = (0..10).map(|_| start(fail)).collect();
    for _ in 0..1200 {
        sleep(millis(50)).await;
        for (_, wakeup, _) in &started {
            wakeup.wake(Trigger::ObjectChanged);
        }
    }
    for (recorder, ..) in &started {
        let gaps = recorder.gaps();
        assert!((millis(100)..=millis(201)).contains(&gaps[0]), "{gaps:?}");
        assert!((millis(400)..=millis(801)).contains(&gaps[2]), "{gaps:?}");
        assert!(gaps[6..].iter().all(|gap| (millis(5000)..=millis(10_001)).contains(gap)));
        assert_eq!(recorder.reports.lock().len(), gaps.len() + 1);
    }
    let schedules: BTreeSet<_> = started.iter().map(|(recorder, ..)| recorder.gaps()).collect();
    assert_eq!(schedules.len(), started.len());
}

#[tokio::test(start_paused = true)]
async fn a_stale_pass_is_not_reported_and_runs_again_as_soon_as_the_change_is_seen() {
    let (recorder, wakeup, _task) = start(|| Err(ReconcileError::Stale));
    sleep(millis(60)).await;
    wakeup.wake(Trigger::ObjectChanged);
    sleep(millis(1)).await;
    assert_eq!(recorder.gaps(), [millis(60)]);
    assert_eq!(*recorder.reports.lock(), []);
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_reported_and_the_task_goes_on() {
    let (recorder, _wakeup, _task) = start(|| panic!("{} is out of range", 7));
    sleep(millis(250)).await;
    let panic = Cause::new(Reason::Panic, "a bug in trimtab: 7 is out of range");
    assert_eq!(recorder.reports.lock()[..2], [panic.clone(), panic]);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_pass_logs_names_its_object_and_its_cause() {
    // With a single subscriber, tracing would let another test's thread turn the span off for good.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(io::sink).finish());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
    let _guard = tracing::subscriber::set_default(subscriber);

    let (_recorder, wakeup, _task) = start(|| {
        tracing::info!("working");
        Ok(None)
    });
    for trigger in [Trigger::related("Pod"), Trigger::PolicyChanged] {
        sleep(millis(100)).await;
        wakeup.wake(trigger);
    }
    sleep(millis(100)).await;

    let text = String::from_utf8(log.0.lock().clone()).unwrap();
    let causes = ["started", "related Pod changed", "policy changed"];
    assert_eq!(text.lines().count(), causes.len(), "{text}");
    for (line, cause) in text.lines().zip(causes) {
        let span = format!("reconcile{{kind=Kind object=shop/web cause={cause}}}");
        assert!(line.contains(&span), "{line}");
    }
}
