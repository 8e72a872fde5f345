//! The one reconcile loop. Each object has a task of its own, which sleeps until it is woken.
//!
//! This is kube-runtime's `Controller` with two differences. A [`Reconciler`] lives as long as its
//! object and keeps state, such as its share of the watches. And an object that is deleted takes its
//! task along at once, even in the middle of a pass.

mod task;
#[cfg(test)]
mod tests;
mod wakeup;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use trimtab_plan::{Cause, metadata};

pub use self::{
    task::{panic_message, reconcile_forever},
    wakeup::{Trigger, Wakeup},
};
use crate::{client::Object, error::ReconcileError, watch::Watch};

/// How long after a pass to reconcile again if nothing changes. None waits for a change.
pub type ReconcileResult = Result<Option<Duration>, ReconcileError>;

/// Looks after one object, for as long as one with its UID exists.
pub trait Reconciler: Send + 'static {
    /// The least time between the end of one pass and the start of the next. A change after a quiet
    /// time is acted on at once, and a burst of changes causes one more pass.
    const DEBOUNCE: Duration = Duration::from_millis(50);

    /// One pass: observe, decide, plan and execute.
    fn reconcile(&mut self) -> impl Future<Output = ReconcileResult> + Send;

    /// Shows on the object that a pass failed or panicked, if that can be done.
    fn report(&mut self, cause: Cause) -> impl Future<Output = ()> + Send;
}

struct Task {
    wakeup: Wakeup,
    _handle: AbortOnDropHandle<()>,
}

/// Runs a [`Reconciler`] for each object of one kind.
#[derive(Default)]
pub struct Controller {
    /// By the UIDs of their objects.
    tasks: Mutex<HashMap<String, Task>>,
}

impl Controller {
    pub fn wake(&self, object: &impl ResourceExt, trigger: Trigger) {
        if let Some(uid) = &object.meta().uid
            && let Some(task) = self.tasks.lock().get(uid)
        {
            task.wakeup.wake(trigger);
        }
    }

    pub fn wake_all(&self, trigger: Trigger) {
        for task in self.tasks.lock().values() {
            task.wakeup.wake(trigger.clone());
        }
    }

    /// Starts and stops tasks as objects come and go, and wakes each when its object changes. A
    /// reconciler is given its own [`Wakeup`], to hand to whatever else it follows.
    pub async fn run<K, R>(&self, objects: &Watch<K>, reconciler_for: impl Fn(&Arc<K>, Wakeup) -> R)
    where
        K: Object<DynamicType = ()>,
        R: Reconciler,
    {
        let start_or_wake = |object: &Arc<K>| {
            let (uid, mut tasks) = (object.uid().unwrap_or_default(), self.tasks.lock());
            if let Some(task) = tasks.get(&uid) {
                task.wakeup.wake(Trigger::ObjectChanged);
                return;
            }
            let (kind, name) = (K::kind(&()).into_owned(), metadata::path(object.meta()));
            let wakeup = Wakeup::default();
            let reconciler = reconciler_for(object, wakeup.clone());
            let handle = tokio::spawn(reconcile_forever(kind, name, reconciler, wakeup.clone()));
            tasks.insert(uid, Task { wakeup, _handle: AbortOnDropHandle::new(handle) });
        };
        let on_change = |changed: Option<&K>| {
            let store = objects.store();
            let Some(changed) = changed else {
                // The watch has listed anew, so any object may have changed, come or gone.
                let uids: HashSet<_> = store.all().filter_map(|object| object.uid()).collect();
                self.tasks.lock().retain(|uid, _| uids.contains(uid));
                store.all().for_each(start_or_wake);
                return;
            };
            match store.latest(changed) {
                Some(object) => start_or_wake(object),
                None => {
                    self.tasks.lock().remove(&changed.uid().unwrap_or_default());
                }
            }
        };
        objects.for_each_change(on_change).await;
    }
}
