//! Keeps one worker on each running migration, and passes the plugin's latest answer on to it.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::{
    StorageMigration,
    migration::{Phase, Target},
};
use trimtab_plan::migration::{directive::Directive, promotion::PromotionAnswer, queue::Listing};
use trimtab_policy::FAULT_RETRY;
use trimtab_runtime::controller::{Trigger, Wakeup, panic_message};

use super::{MigrationContext, worker::Worker};

/// The workers of this host. They stop when this is dropped.
pub(super) struct Workers {
    context: Arc<MigrationContext>,
    /// Wakes the promoter when a worker has ended, as its resource is then free.
    promoter: Wakeup,
    by_uid: HashMap<String, WorkerHandle>,
}

struct WorkerHandle {
    target: Target,
    /// The channel closes when the worker has ended.
    directive: watch::Sender<Directive>,
    _task: AbortOnDropHandle<()>,
}

impl Workers {
    pub fn new(context: Arc<MigrationContext>, promoter: Wakeup) -> Self {
        Self { context, promoter, by_uid: HashMap::new() }
    }

    /// Call this before migrations are listed, so that the list shows all that those workers wrote.
    pub fn forget_ended(&mut self) {
        self.by_uid.retain(|_, worker| !worker.directive.is_closed());
    }

    /// The resources that workers are on. One may still have writes in flight for a migration that is gone.
    pub fn busy_targets(&self) -> Vec<Target> {
        self.by_uid.values().map(|worker| worker.target.clone()).collect()
    }

    /// Gives each running migration's worker its directive, and starts the worker if there is none.
    pub fn direct(&mut self, listing: &Listing, decided: &PromotionAnswer) {
        for migration in listing.in_phase(Phase::Running) {
            let uid = migration.uid().unwrap_or_default();
            let directive = Directive::new(migration, decided);
            if let Some(worker) = self.by_uid.get(&uid) {
                // Any directive that is sent interrupts the work.
                if *worker.directive.borrow() != directive {
                    worker.directive.send_replace(directive);
                }
            } else {
                self.by_uid.insert(uid, self.start(migration, directive));
            }
        }
    }

    /// Wakes each worker whose migration had its finalizer removed by force, so that it finds it gone.
    pub fn wake_orphans(&self, listing: &Listing) {
        for (uid, worker) in &self.by_uid {
            if !listing.all.iter().any(|migration| migration.metadata.uid.as_ref() == Some(uid)) {
                worker.directive.send_modify(|_| {});
            }
        }
    }

    fn start(&self, migration: &StorageMigration, directive: Directive) -> WorkerHandle {
        let (sender, receiver) = watch::channel(directive);
        let worker = Worker::new(self.context.clone(), migration, receiver.clone());
        let promoter = self.promoter.clone();
        let task = tokio::spawn(async move {
            if let Err(panic) = AssertUnwindSafe(worker.run()).catch_unwind().await {
                let error = panic_message(&*panic).to_owned();
                tracing::error!(%error, "a migration's worker failed; starting another");
                // The channel stays open meanwhile, so that a panic that recurs makes no busy loop.
                tokio::time::sleep(FAULT_RETRY).await;
            }
            drop(receiver);
            promoter.wake(Trigger::related("StorageMigration"));
        });
        WorkerHandle {
            target: migration.spec.resource.clone(),
            directive: sender,
            _task: AbortOnDropHandle::new(task),
        }
    }
}
