//! The task of one object: when its passes run, and what follows from one that fails.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Reconciler, Trigger, Wakeup};
use crate::{
    backoff::{self, Backoff},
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

async fn run_pass(
    kind: &str,
    object: &str,
    reconciler: &mut impl Reconciler,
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
