//! Runs one task for each object of a kind. It sleeps until it is woken or a time it chose comes.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    backoff::{self, Backoff},
    cluster::{failure, status_code, watch::Watch, write::Object},
    metrics::METRICS,
    report::Cause,
};

/// Why a reconcile stopped early. It is tried again after a backoff.
#[derive(Debug)]
pub enum Setback {
    /// Something changed since it was read. That is routine, and the change wakes the task.
    Stale,
    Failed(Cause),
    /// The API server did not take the status just now. That is no news about the object, and to
    /// report it would make a healthy one Degraded.
    Unsaved(Cause),
}

impl Setback {
    /// For `map_err` on a guarded write.
    pub fn writing(doing: &str) -> impl FnOnce(kube::Error) -> Self {
        move |error| match status_code(&error) {
            Some(404 | 409) => Self::Stale,
            _ => Self::Failed(failure(doing, &error)),
        }
    }
}

impl From<Cause> for Setback {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}

/// When to reconcile again if nothing changes.
pub type Reconciled = Result<Option<Duration>, Setback>;

/// Looks after one object, for as long as one with its UID exists.
pub trait Reconciler: Send + 'static {
    fn reconcile(&mut self) -> impl Future<Output = Reconciled> + Send;

    /// Shows on the object that reconciling it failed or panicked, if that can be done.
    fn report(&mut self, cause: Cause) -> impl Future<Output = ()> + Send;
}

struct Task {
    wake: Arc<Notify>,
    _handle: AbortOnDropHandle<()>,
}

/// The tasks, by their objects' UIDs.
#[derive(Default)]
pub struct Tasks(Mutex<HashMap<String, Task>>);

impl Tasks {
    pub fn wake(&self, object: &impl ResourceExt) {
        if let Some(task) = object
            .meta()
            .uid
            .as_ref()
            .and_then(|uid| self.0.lock().get(uid).map(|task| task.wake.clone()))
        {
            task.notify_one();
        }
    }

    pub fn wake_all(&self) {
        self.0.lock().values().for_each(|task| task.wake.notify_one());
    }

    /// Starts and stops tasks as objects come and go, and wakes each when its object changes. A
    /// reconciler is given the means to wake itself.
    pub async fn run<K, R>(
        &self,
        objects: &Watch<K>,
        reconciler_for: impl Fn(&Arc<K>, Arc<Notify>) -> R,
    ) where
        K: Object<DynamicType = ()>,
        R: Reconciler,
    {
        let start = |object: &Arc<K>| {
            let mut tasks = self.0.lock();
            tasks.entry(object.uid().unwrap_or_default()).or_insert_with(|| {
                let wake = Arc::new(Notify::new());
                let name = (K::kind(&()).into_owned(), crate::subject::path(object.meta()));
                let task =
                    keep_reconciling(name, reconciler_for(object, wake.clone()), wake.clone());
                Task { wake, _handle: AbortOnDropHandle::new(tokio::spawn(task)) }
            });
        };
        objects
            .for_each_change(|changed| {
                let view = objects.view();
                let Some(changed) = changed else {
                    let uids: std::collections::HashSet<_> =
                        view.all().filter_map(|object| object.uid()).collect();
                    self.0.lock().retain(|uid, _| uids.contains(uid));
                    self.wake_all();
                    return view.all().for_each(start);
                };
                match view.latest(changed) {
                    Some(object) => {
                        self.wake(changed);
                        start(object);
                    }
                    None => drop(self.0.lock().remove(&changed.uid().unwrap_or_default())),
                }
            })
            .await;
    }
}

async fn keep_reconciling(
    (kind, name): (String, String),
    mut reconciler: impl Reconciler,
    wake: Arc<Notify>,
) {
    let mut backoff = Backoff::default();
    loop {
        let outcome =
            AssertUnwindSafe(reconciler.reconcile()).catch_unwind().await.unwrap_or_else(|panic| {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                Err(Cause::new(
                    "Panic",
                    format!("a bug in trimtab: {}", text.unwrap_or("no message")),
                )
                .into())
            });
        METRICS.count_reconcile(
            &kind,
            match &outcome {
                Ok(_) => "done",
                Err(Setback::Stale) => "stale",
                Err(Setback::Failed(_) | Setback::Unsaved(_)) => "failed",
            },
        );
        let delay = match outcome {
            Ok(delay) => {
                backoff.reset();
                delay
            }
            Err(Setback::Stale) => Some(backoff.next()),
            Err(Setback::Unsaved(cause)) => {
                tracing::warn!("{kind} {name}: {}", cause.message);
                Some(backoff.next())
            }
            Err(Setback::Failed(cause)) => {
                tracing::warn!("{kind} {name}: {}", cause.message);
                reconciler.report(cause).await;
                // Not woken early: the report itself is a change, and would make this a busy loop.
                tokio::time::sleep(backoff.next()).await;
                continue;
            }
        };
        tokio::select! {
            () = wake.notified() => {}
            () = backoff::sleep(delay) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    struct Faulty(mpsc::UnboundedSender<Cause>);

    impl Reconciler for Faulty {
        async fn reconcile(&mut self) -> Reconciled {
            panic!("{} is out of range", 7)
        }

        async fn report(&mut self, cause: Cause) {
            self.0.send(cause).unwrap();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_reported_and_the_task_goes_on() {
        let (sender, mut reports) = mpsc::unbounded_channel();
        let _task = AbortOnDropHandle::new(tokio::spawn(keep_reconciling(
            ("Kind".into(), "it".into()),
            Faulty(sender),
            Arc::default(),
        )));
        for _ in 0..2 {
            assert_eq!(
                reports.recv().await,
                Some(Cause::new("Panic", "a bug in trimtab: 7 is out of range"))
            );
        }
    }
}
