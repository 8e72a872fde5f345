//! Records the UID of each related object, and deletes those that leave the list.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::{ResourceExt, api::ListParams};
use trimtab_api::{
    Reason, StatusRollup,
    rollup::{RelatedObject, RelatedStatus},
};
use trimtab_plan::{
    Cause, accounts,
    conditions::{Conditions, Health},
    effect::{Change, Dependents, Effect, Target},
    object::ObjectId,
};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler},
    discovery,
    error::{ReconcileError, failure},
    events, executor,
    executor::write,
    owners::Owners,
    parsed,
    primary::Primary,
    watch::set::WatchSet,
};

use super::{RollupContext, upgrade};

/// For an object that does not exist yet, and a deletion that failed.
const RETRY: Duration = Duration::from_secs(5);

/// None for a resource that is not served.
type Lookup = Result<Option<(kube::Client, discovery::Served)>, Cause>;

pub struct Pruner {
    context: Arc<RollupContext>,
    primary: Primary<StatusRollup>,
    watches: WatchSet,
    /// Within one pass, by Secret, group and resource.
    served: HashMap<(Option<String>, String, String), Lookup>,
}

fn in_words(object: &RelatedObject) -> String {
    format!("{} {}", object.resource, object.path())
}

fn id_of(entry: &RelatedStatus, served: &discovery::Served) -> ObjectId {
    ObjectId {
        api_version: served.resource.api_version.clone(),
        kind: served.resource.kind.clone(),
        namespace: served.namespaced.then(|| entry.object.namespace.clone()),
        name: entry.object.name.clone(),
        uid: entry.uid.clone().unwrap_or_default(),
    }
}

/// Whether two entries may mean one object. A namespace on a cluster-scoped one means nothing.
fn may_be_same(a: &RelatedObject, b: &RelatedObject, namespaced: bool) -> bool {
    (&a.group, &a.resource, &a.name, &a.kubeconfig_secret)
        == (&b.group, &b.resource, &b.name, &b.kubeconfig_secret)
        && (!namespaced || a.namespace == b.namespace)
}

/// Whether `rollup` lists the object of `entry`, under any name for its cluster.
fn lists(rollup: &StatusRollup, entry: &RelatedStatus, namespaced: bool) -> bool {
    let recorded = || {
        rollup
            .status
            .iter()
            .flat_map(|status| &status.related_objects)
            .filter(|other| other.uid == entry.uid)
    };
    match &rollup.spec.related_objects {
        Some(listed) => listed.iter().any(|other| {
            may_be_same(other, &entry.object, namespaced)
                || recorded().any(|twin| twin.object == *other)
        }),
        None => recorded().next().is_some(),
    }
}

impl Reconciler for Pruner {
    async fn reconcile(&mut self) -> ReconcileResult {
        let (rollup, mut status) = self.primary.get();
        self.served.clear();
        let Some(listed) = &rollup.spec.related_objects else {
            // Unset is "not known", where an empty list is "nothing".
            status.related_objects.retain(|_| rollup.spec.prune);
            status.conditions.retain(|condition| condition.type_ != "Pruned");
            return self.primary.save(&rollup, status).await.map(|_| None);
        };

        let recorded = std::mem::take(&mut status.related_objects);
        let mut trouble = None;
        for object in listed {
            let mut uid =
                recorded.iter().find(|old| old.object == *object).and_then(|old| old.uid.clone());
            if uid.is_none() && !object.name.is_empty() {
                uid = self
                    .uid_of(object)
                    .await
                    .unwrap_or_else(|cause| trouble.replace(cause).and(None));
            }
            status.related_objects.push(RelatedStatus {
                object: object.clone(),
                uid,
                pruning: None,
            });
        }
        let is_incomplete = status
            .related_objects
            .iter()
            .any(|entry| entry.uid.is_none() && !entry.object.name.is_empty());

        let leaving = recorded
            .into_iter()
            .filter(|old| rollup.spec.prune && old.uid.is_some() && !listed.contains(&old.object));
        let mut leaving: Vec<_> = leaving.collect();
        // Permissions go last, after any workload that uses them.
        leaving.sort_by_key(|entry| accounts::is_permission(&entry.object));
        let everyone = if leaving.is_empty() {
            Vec::new()
        } else {
            self.live_rollups(&rollup, &status.related_objects).await?
        };
        let mut gate = upgrade::Gate::default();
        for mut entry in leaving {
            if let Err(cause) = self.prune(&rollup, &entry, &everyone, &mut gate).await {
                gate.wait_for_deletion_of(&entry.object);
                entry.pruning = Some(cause.message.clone());
                status.related_objects.push(entry);
                trouble = trouble.or(Some(cause));
            }
        }
        self.watches.drop_unused();

        let fine = Cause::new(Reason::NothingToPrune, "");
        let mut conditions = Conditions {
            list: &mut status.conditions,
            generation: rollup.metadata.generation,
            now: clock::now(),
        };
        if rollup.spec.prune || trouble.is_some() {
            conditions.set("Pruned", trouble.is_none(), trouble.as_ref().unwrap_or(&fine));
        } else {
            conditions.list.retain(|condition| condition.type_ != "Pruned");
        }
        self.primary.save(&rollup, status).await?;
        Ok((is_incomplete || trouble.is_some()).then_some(RETRY))
    }

    async fn report(&mut self, cause: Cause) {
        let (rollup, mut status) = self.primary.get();
        Conditions {
            list: &mut status.conditions,
            generation: rollup.metadata.generation,
            now: clock::now(),
        }
        .set("Pruned", false, &cause);
        // If the status cannot be written either, the log has said it.
        let _ = self.primary.save(&rollup, status).await;
    }
}

impl Pruner {
    pub(super) fn new(
        context: Arc<RollupContext>,
        primary: Primary<StatusRollup>,
        watches: WatchSet,
    ) -> Self {
        Self { context, primary, watches, served: HashMap::new() }
    }

    /// Every rollup as the API server has it, with ours as it is about to be.
    async fn live_rollups(
        &self,
        read: &StatusRollup,
        entries: &[RelatedStatus],
    ) -> Result<Vec<StatusRollup>, ReconcileError> {
        let mut all = parsed::list_with_remains(&self.primary.api, &ListParams::default())
            .await
            .map_err(|error| failure("list StatusRollups", &error))?;
        let ours = all.iter_mut().find(|live| {
            live.uid() == read.uid() && live.metadata.generation == read.metadata.generation
        });
        ours.ok_or(ReconcileError::Stale)?.status.get_or_insert_default().related_objects =
            entries.into();
        Ok(all)
    }

    /// The entry's cluster and kind, or None if there can be no such object.
    async fn look_up(&mut self, object: &RelatedObject) -> Lookup {
        let key = (object.kubeconfig_secret.clone(), object.group.clone(), object.resource.clone());
        if !self.served.contains_key(&key) {
            let found = async {
                let client =
                    self.watches.connect(object.kubeconfig_secret.as_deref()).await?.cluster.client;
                let served = discovery::find_plural(&client, &object.group, &object.resource).await;
                Ok(served
                    .map_err(|error| failure(&format!("look up {}", object.resource), &error))?
                    .map(|served| (client, served)))
            };
            let found = found.await;
            self.served.insert(key.clone(), found);
        }
        let found = self.served.get(&key).cloned().transpose()?.flatten();
        Ok(found.filter(|(_, served)| !served.namespaced || !object.namespace.is_empty()))
    }

    async fn uid_of(&mut self, object: &RelatedObject) -> Result<Option<String>, Cause> {
        let Some((client, served)) = self.look_up(object).await? else { return Ok(None) };
        let api = served.api(client, Some(&object.namespace));
        let found = api.get_metadata_opt(&object.name).await;
        Ok(found
            .map_err(|error| failure(&format!("read {}", in_words(object)), &error))?
            .and_then(|found| found.uid()))
    }

    /// An object that `other` lists, and that Kubernetes would delete along with `entry`'s.
    async fn listed_dependent(
        &mut self,
        other: &StatusRollup,
        entry: &RelatedStatus,
        id: &ObjectId,
        owners: &mut Owners<'_>,
    ) -> Result<Option<ObjectId>, Cause> {
        for theirs in other.status.iter().flat_map(|status| &status.related_objects) {
            let object = &theirs.object;
            let is_in_reach = object.kubeconfig_secret == entry.object.kubeconfig_secret
                && id.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace);
            // What holds data is detached instead.
            if !is_in_reach
                || theirs.uid.is_none()
                || theirs.pruning.is_some()
                || trimtab_plan::object::holds_data(&object.group, &object.resource)
            {
                continue;
            }
            let Some((_, served)) = self.look_up(object).await? else { continue };
            let listed = id_of(theirs, &served);
            if listed.uid != id.uid && owners.descends_from(&listed, id).await? {
                return Ok(Some(listed));
            }
        }
        Ok(None)
    }

    /// Ok once the entry can be forgotten, whether or not its object was deleted.
    async fn prune(
        &mut self,
        rollup: &StatusRollup,
        entry: &RelatedStatus,
        everyone: &[StatusRollup],
        gate: &mut upgrade::Gate,
    ) -> Result<(), Cause> {
        let (object, what) = (&entry.object, in_words(&entry.object));
        if trimtab_plan::object::holds_data(&object.group, &object.resource)
            || entry.uid == rollup.metadata.uid
        {
            return Ok(());
        }
        let Some((client, served)) = self.look_up(object).await? else { return Ok(()) };
        if everyone.iter().any(|other| lists(other, entry, served.namespaced)) {
            return Ok(());
        }
        if let Some(awaited) = gate.awaited(&self.context, rollup, object).await? {
            let message = format!("{what} is kept until {awaited}");
            return Err(Cause::new(Reason::WaitingForAvailability, message));
        }

        let id = id_of(entry, &served);
        let mut owners = Owners::new(&client);
        for other in everyone.iter().filter(|other| other.uid() != rollup.uid()) {
            if let Some(owned) = self.listed_dependent(other, entry, &id, &mut owners).await? {
                let lister = other.name_any();
                let why = format!("it owns the {owned}, which the StatusRollup {lister} lists");
                return Err(Cause::new(Reason::OwnsListedObject, format!("{what} is kept: {why}")));
            }
        }
        let forbidden = owners.forbidden;
        let target = Target::new(&served.resource, id.namespace.as_deref(), &id.name);
        let dependents = Dependents::DetachDataOrOrphan { forbidden };
        let effect = Effect::new(target, Change::Delete { uid: id.uid.clone(), dependents });
        let deleted = executor::execute(&client, &effect).await;
        let deleted = deleted.map_err(|error| error.cause(&format!("delete {id}")))?;
        // Its pods may not be terminating yet, so they are looked for in the next pass.
        gate.wait_for_deletion_of(object);
        let terminating =
            Cause::new(Reason::Terminating, format!("{what} waits for its finalizers"));
        if !deleted.was_gone && entry.pruning.as_ref() != Some(&terminating.message) {
            let pruned = Cause::new(Reason::Pruned, format!("deleted {what}"));
            events::publish(&self.context.client, rollup, Health::Ready, &pruned).await;
            if let Some(warning) = &deleted.warning {
                events::publish(&self.context.client, rollup, Health::Stalled, warning).await;
            }
        }
        // Its pods run on until then, and the entry is what holds their permissions back.
        if upgrade::may_have_pods(object) && self.uid_of(object).await? == entry.uid {
            return Err(terminating);
        }
        Ok(())
    }
}
