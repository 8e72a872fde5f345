//! The task of one object: when its passes run, and what follows from one that fails.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Reconciler, Trigger, Wakeup};
use crate::{
    backoff::{
        Backoff, {self},
    },
    error::ReconcileError,
    metrics::METRICS,
};

/// What follows a pass.
enum Next {
    /// Wait for a wake, but no longer than this if it is given.
    WhenWoken(Option<Duration>, Trigger),
    /// Wait out the backoff whatever happens. The report of a failure is itself a change, and being
    /// woken by it would make a busy loop.
    AfterBackoff(Duration),
}

/// Runs the passes of one reconciler. [`super::Controller`] starts this for each object, and a
/// controller that decides about all of its objects at once starts it itself.
pub async fn reconcile_forever<R: Reconciler>(
    kind: String,
    object: String,
    mut reconciler: R,
    wakeup: Wakeup,
) {
    let mut backoff = Backoff::default();
    let mut trigger = Trigger::Started;
    loop {
        let span = tracing::info_span!("reconcile", %kind, %object, cause = %trigger);
        let next = run_pass(&kind, &object, &mut reconciler, &mut backoff).instrument(span).await;

        let debounced = Instant::now() + R::DEBOUNCE;
        let unless_woken = match next {
            Next::WhenWoken(delay, on_time) => {
                tokio::select! {
                    () = wakeup.woken() => {}
                    () = backoff::sleep(delay) => {}
                }
                on_time
            }
            Next::AfterBackoff(delay) => {
                tokio::time::sleep(delay).await;
                Trigger::Retry
            }
        };
        tokio::time::sleep_until(debounced).await;
        trigger = wakeup.take().unwrap_or(unless_woken);
    }
}

async fn run_pass<R: Reconciler>(
    kind: &str,
    object: &str,
    reconciler: &mut R,
    backoff: &mut Backoff,
) -> Next {
    tracing::debug!("reconciling");
    let result = match AssertUnwindSafe(reconciler.reconcile()).catch_unwind().await {
        Ok(result) => result,
        Err(panic) => Err(ReconcileError::Panicked(panic_message(&*panic).into())),
    };
    match result {
        Ok(delay) => {
            METRICS.count_reconcile(kind, "done");
            backoff.reset();
            Next::WhenWoken(delay, Trigger::Requeued)
        }
        Err(ReconcileError::Stale) => {
            METRICS.count_reconcile(kind, "stale");
            Next::WhenWoken(Some(backoff.next_delay()), Trigger::Retry)
        }
        Err(error @ ReconcileError::StatusNotSaved(_)) => {
            METRICS.count_reconcile(kind, "failed");
            tracing::warn!("{kind} {object}: {error}");
            Next::WhenWoken(Some(backoff.next_delay()), Trigger::Retry)
        }
        Err(error @ (ReconcileError::Failed(_) | ReconcileError::Panicked(_))) => {
            METRICS.count_reconcile(kind, "failed");
            let cause = error.into_cause();
            tracing::warn!("{kind} {object}: {cause}");
            reconciler.report(cause).await;
            if R::WAKES_DURING_BACKOFF {
                return Next::WhenWoken(Some(backoff.next_delay()), Trigger::Retry);
            }
            Next::AfterBackoff(backoff.next_delay())
        }
    }
}

/// The text that a task panicked with.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    if let Some(formatted) = panic.downcast_ref::<String>() {
        return formatted;
    }
    panic.downcast_ref::<&str>().copied().unwrap_or("no message")
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;
    use tokio_util::task::AbortOnDropHandle;
    use trimtab_api::Reason;
    use trimtab_plan::Cause;

    use super::*;
    use crate::controller::ReconcileResult;

    struct Faulty(mpsc::UnboundedSender<Cause>);

    impl Reconciler for Faulty {
        async fn reconcile(&mut self) -> ReconcileResult {
            panic!("{} is out of range", 7)
        }

        async fn report(&mut self, cause: Cause) {
            self.0.send(cause).unwrap();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_reported_and_the_task_goes_on() {
        let (sender, mut reports) = mpsc::unbounded_channel();
        let task = reconcile_forever("Kind".into(), "it".into(), Faulty(sender), Wakeup::default());
        let _task = AbortOnDropHandle::new(tokio::spawn(task));
        for _ in 0..2 {
            assert_eq!(
                reports.recv().await,
                Some(Cause::new(Reason::Panic, "a bug in trimtab: 7 is out of range"))
            );
        }
    }
}
