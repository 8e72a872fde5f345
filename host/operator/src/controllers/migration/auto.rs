//! Creates a migration for each labelled CRD that has more than one stored version.
//!
//! One reconciler looks after all CRDs, so that one list of the migrations serves them all.

use std::{collections::HashMap, sync::Arc};

use kube::ResourceExt;
use trimtab_api::migration::Target;
use trimtab_plan::{
    Cause, Effect,
    effect::EffectError,
    migration::auto::{self, AutoPlan},
};
use trimtab_runtime::{
    controller::{ReconcileResult, Reconciler, Trigger, Wakeup, reconcile_forever},
    executor,
};

use super::{
    MigrationContext, observe,
    waking::{WakeTasks, WatchSnapshot},
};

const KIND: &str = "CustomResourceDefinition";

/// The resourceVersions of CRDs, by name.
type Versions = HashMap<String, Option<String>>;

struct AutoCreator {
    context: Arc<MigrationContext>,
    /// The CRDs that needed nothing, which are not read again until they change.
    settled: Versions,
    wake_tasks: WakeTasks,
}

pub(super) async fn run(context: Arc<MigrationContext>) {
    let wakeup = Wakeup::default();
    let wake_tasks = WakeTasks::new(wakeup.clone());
    let creator = AutoCreator { context, settled: Versions::new(), wake_tasks };
    reconcile_forever(KIND.into(), "auto-migration".into(), creator, wakeup).await;
}

impl Reconciler for AutoCreator {
    const WAKES_DURING_BACKOFF: bool = true;

    async fn reconcile(&mut self) -> ReconcileResult {
        let mut watched = self.wake_on_changes();
        let unsettled = self.unsettled_crds();
        if unsettled.is_empty() {
            return Ok(None);
        }
        let client = &self.context.client;
        let listing = observe::migrations(client).await?;
        watched.listed(&listing);

        // A failure for one CRD delays no other.
        let mut failure = None;
        for (name, version) in unsettled {
            let Some(target) = auto::target_of(&name) else { continue };
            let definition = match observe::definition(client, &target).await {
                Ok(definition) => definition,
                Err(cause) => {
                    failure = Some(cause);
                    continue;
                }
            };
            match auto::plan(&target, definition.as_ref(), &listing.all) {
                AutoPlan::Settled => {
                    self.settled.insert(name, version);
                }
                AutoPlan::Covered => {}
                AutoPlan::Create(effect) => {
                    watched.created();
                    if let Err(cause) = self.create(&target, &effect).await {
                        failure = Some(cause);
                    }
                }
            }
        }
        self.wake_tasks.after(watched.recheck());
        match failure {
            Some(cause) => Err(cause.into()),
            None => Ok(None),
        }
    }

    /// A CRD is not the host's to write a status on, so a failure is only logged.
    async fn report(&mut self, _: Cause) {}
}

impl AutoCreator {
    /// Has the next pass follow any change to a labelled CRD, and any migration that comes, ends or goes.
    fn wake_on_changes(&mut self) -> WatchSnapshot<bool> {
        self.wake_tasks.clear();
        let MigrationContext { crds, migrations, .. } = &*self.context;
        let crd_changed = crds
            .next_change(|crd| auto::is_labelled(&crd.metadata).then(|| crd.resource_version()));
        self.wake_tasks.when(crd_changed, Trigger::related(KIND));
        WatchSnapshot::take(
            migrations,
            |migration| migration.phase().is_finished(),
            &mut self.wake_tasks,
        )
    }

    /// The labelled CRDs that have not been found to need nothing at their present version.
    fn unsettled_crds(&mut self) -> Versions {
        let mut labelled: Versions = (self.context.crds.store().all())
            .filter(|crd| auto::is_labelled(&crd.metadata))
            .map(|crd| (crd.name_any(), crd.resource_version()))
            .collect();
        self.settled.retain(|name, version| labelled.get(name) == Some(version));
        labelled.retain(|name, _| !self.settled.contains_key(name));
        labelled
    }

    async fn create(&self, target: &Target, effect: &Effect) -> Result<(), Cause> {
        match executor::execute_unconditionally(&self.context.client, effect).await {
            Ok(_) | Err(EffectError::AlreadyExists { .. }) => Ok(()),
            Err(error) => Err(error.cause(&format!("create a migration of {target}"))),
        }
    }
}
