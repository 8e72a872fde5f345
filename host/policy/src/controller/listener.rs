//! Wakes a reconciler when something that its last pass saw has changed.

use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use trimtab_runtime::controller::{Trigger, Wakeup};

/// Waits between two passes. What it waits for differs with each pass: a file, a copy, a subject's next
/// request. It can hand the next pass a `T`.
pub struct Listener<T> {
    pub wakeup: Wakeup,
    task: Option<AbortOnDropHandle<Option<T>>>,
}

impl<T: Send + 'static> Listener<T> {
    pub fn new(wakeup: Wakeup) -> Self {
        Self { wakeup, task: None }
    }

    /// Wakes the reconciler when `change` ends.
    pub fn start(&mut self, change: impl Future<Output = (Trigger, Option<T>)> + Send + 'static) {
        let wakeup = self.wakeup.clone();
        let task = tokio::spawn(async move {
            match AssertUnwindSafe(change).catch_unwind().await {
                Ok((trigger, found)) => {
                    wakeup.wake(trigger);
                    found
                }
                Err(panic) => {
                    wakeup.wake(Trigger::Retry);
                    resume_unwind(panic)
                }
            }
        });
        self.task = Some(AbortOnDropHandle::new(task));
    }

    /// Stops waiting, as a pass begins, and returns what was found. If the wait panicked, the pass does
    /// too, so that the loop reports it.
    pub async fn stop(&mut self) -> Option<T> {
        let task = self.task.take()?;
        task.abort();
        match task.await {
            Ok(found) => found,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            Err(_) => None,
        }
    }
}
