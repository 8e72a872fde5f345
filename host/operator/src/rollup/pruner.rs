//! Records the UID of each related object, and deletes those that leave the list.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use trimtab_api::{
    StatusRollup,
    rollup::{RelatedObject, RelatedStatus},
};

use super::Shared;
use crate::{
    cluster::{discovery, events, failure, lookout::Lookout, own::Own, write},
    each::{Reconciled, Reconciler, Setback},
    report::{Cause, Conditions, Health},
};

/// For an object that does not exist yet, and a deletion that failed.
const RETRY: Duration = Duration::from_secs(5);

/// None for a resource that is not served.
type Lookup = Result<Option<(kube::Client, discovery::Served)>, Cause>;

pub struct Pruner {
    shared: Arc<Shared>,
    own: Own<StatusRollup>,
    lookout: Lookout,
    /// Within one pass, by Secret, group and resource.
    served: HashMap<(Option<String>, String, String), Lookup>,
}

fn in_words(object: &RelatedObject) -> String {
    format!("{} {}", object.resource, object.path())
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
    async fn reconcile(&mut self) -> Reconciled {
        let (rollup, mut status) = self.own.get();
        self.served.clear();
        let Some(listed) = &rollup.spec.related_objects else {
            // Unset is "not known", where an empty list is "nothing".
            status.related_objects.retain(|_| rollup.spec.prune);
            status.conditions.retain(|condition| condition.type_ != "Pruned");
            return self.own.save(&rollup, status).await.map(|_| None);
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
        let leaving: Vec<_> = leaving.collect();
        let everyone = if leaving.is_empty() {
            Vec::new()
        } else {
            self.live_rollups(&rollup, &status.related_objects).await?
        };
        let is_available = trimtab_api::is_true(&status.conditions, "Available")
            && status.observed_generation == rollup.metadata.generation;
        for mut entry in leaving {
            if let Err(cause) = self.prune(&rollup, &entry, &everyone, is_available).await {
                entry.pruning = Some(cause.message.clone());
                status.related_objects.push(entry);
                trouble = Some(cause);
            }
        }
        self.lookout.drop_unused();

        let fine = Cause::new("NothingToPrune", "");
        let mut conditions =
            Conditions { list: &mut status.conditions, generation: rollup.metadata.generation };
        if rollup.spec.prune || trouble.is_some() {
            conditions.set("Pruned", trouble.is_none(), trouble.as_ref().unwrap_or(&fine));
        } else {
            conditions.list.retain(|condition| condition.type_ != "Pruned");
        }
        self.own.save(&rollup, status).await?;
        Ok((is_incomplete || trouble.is_some()).then_some(RETRY))
    }

    async fn report(&mut self, cause: Cause) {
        let (rollup, mut status) = self.own.get();
        Conditions { list: &mut status.conditions, generation: rollup.metadata.generation }
            .set("Pruned", false, &cause);
        // If the status cannot be written either, the log has said it.
        let _ = self.own.save(&rollup, status).await;
    }
}

impl Pruner {
    pub(super) fn new(shared: Arc<Shared>, own: Own<StatusRollup>, lookout: Lookout) -> Self {
        Self { shared, own, lookout, served: HashMap::new() }
    }

    /// Every rollup as the API server has it, with ours as it is about to be.
    async fn live_rollups(
        &self,
        read: &StatusRollup,
        entries: &[RelatedStatus],
    ) -> Result<Vec<StatusRollup>, Setback> {
        let mut all = self
            .own
            .api
            .list(&ListParams::default())
            .await
            .map_err(|error| failure("list StatusRollups", &error))?
            .items;
        let ours = all.iter_mut().find(|live| {
            live.uid() == read.uid() && live.metadata.generation == read.metadata.generation
        });
        ours.ok_or(Setback::Stale)?.status.get_or_insert_default().related_objects = entries.into();
        Ok(all)
    }

    /// The API for the entry and whether it is namespaced, or None if there can be no such object.
    async fn api_for(
        &mut self,
        object: &RelatedObject,
    ) -> Result<Option<(Api<DynamicObject>, bool)>, Cause> {
        let key = (object.kubeconfig_secret.clone(), object.group.clone(), object.resource.clone());
        if !self.served.contains_key(&key) {
            let found = async {
                let client =
                    self.lookout.site(object.kubeconfig_secret.as_deref()).await?.cluster.client;
                let served = discovery::find_plural(&client, &object.group, &object.resource).await;
                Ok(served
                    .map_err(|error| failure(&format!("look up {}", object.resource), &error))?
                    .map(|served| (client, served)))
            };
            let found = found.await;
            self.served.insert(key.clone(), found);
        }
        let found = self.served.get(&key).cloned().transpose()?.flatten();
        let found = found.filter(|(_, served)| !served.namespaced || !object.namespace.is_empty());
        Ok(found.map(|(client, served)| {
            (served.api(client, Some(&object.namespace)), served.namespaced)
        }))
    }

    async fn uid_of(&mut self, object: &RelatedObject) -> Result<Option<String>, Cause> {
        let Some((api, _)) = self.api_for(object).await? else { return Ok(None) };
        let found = api.get_metadata_opt(&object.name).await;
        Ok(found
            .map_err(|error| failure(&format!("read {}", in_words(object)), &error))?
            .and_then(|found| found.uid()))
    }

    /// Ok once the entry can be forgotten, whether or not its object was deleted.
    async fn prune(
        &mut self,
        rollup: &StatusRollup,
        entry: &RelatedStatus,
        everyone: &[StatusRollup],
        is_available: bool,
    ) -> Result<(), Cause> {
        let (object, what) = (&entry.object, in_words(&entry.object));
        if write::holds_data(&object.group, &object.resource) || entry.uid == rollup.metadata.uid {
            return Ok(());
        }
        let Some((api, namespaced)) = self.api_for(object).await? else { return Ok(()) };
        if everyone.iter().any(|other| lists(other, entry, namespaced)) {
            return Ok(());
        }
        if object.group == "rbac.authorization.k8s.io" && !is_available {
            // The old pods may need it until the new ones work.
            return Err(Cause::new(
                "WaitingForAvailability",
                format!("{what} is kept until the rollup is Available"),
            ));
        }
        match write::delete_by_uid(&api, &object.name, entry.uid.clone()).await {
            Err(error) => return Err(failure(&format!("delete {what}"), &error)),
            Ok(false) => {}
            Ok(true) => {
                events::publish(
                    &self.shared.client,
                    rollup,
                    Health::Ready,
                    &Cause::new("Pruned", format!("deleted {what}")),
                )
                .await
            }
        }
        Ok(())
    }
}
