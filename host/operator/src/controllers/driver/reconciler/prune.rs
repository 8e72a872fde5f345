//! Deletes what has left the manifests, unless a driver that is in use needs it.

use std::collections::BTreeSet;

use kube::{Client, ResourceExt, api::DynamicObject};
use trimtab_api::{
    Reason,
    driver::{Installed, Phase},
};
use trimtab_plan::{
    Cause,
    accounts::{
        Account, self,
    },
    json::word,
    object::ObjectId,
};
use trimtab_runtime::{discovery, error::ReconcileError, owners::Owners};

use super::{DriverReconciler, Pass};
use crate::controllers::driver::{
    manifests::Stage,
    permissions, removal,
    replacement::{
        DROP, Kept, Live, Vital, self,
    },
    state::State,
};

/// What an operator makes of a custom resource, and a driver cannot do without.
const VITAL_KINDS: [(&str, &str); 4] = [
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("storage.k8s.io/v1", "CSIDriver"),
];

impl DriverReconciler {
    /// Call it only once all of `staying` is applied.
    pub(super) async fn prune(
        &mut self,
        pass: &mut Pass,
        mut staying: Vec<Installed>,
    ) -> Result<State, ReconcileError> {
        let mut leaving = pass.status.related_objects.clone();
        leaving.retain(|old| !staying.iter().any(|entry| entry.is_same_as(old)));
        let mut state = State::Running;
        if leaving.iter().any(|entry| may_be_vital(entry) || may_be_needed(entry))
            && let Some(in_use) = self.why_not_remove(pass).await
        {
            let kept = match self.what_to_keep(pass, &leaving, &staying).await {
                Ok(kept) => kept,
                Err(cause) => return Ok(State::Troubled(Some(Phase::Running), cause)),
            };
            if kept.is_empty() {
                pass.status.blockers.clear();
            } else {
                // A workload that is kept may need the rest, such as its account and its roles.
                // Permissions keep only each other, as they may be waiting for an old workload to go.
                let keeps_all = kept.iter().any(|(entry, _)| may_be_vital(entry));
                let (waiting, dropped): (Vec<_>, Vec<_>) = leaving.into_iter().partition(|entry| {
                    let goes_along = keeps_all || may_be_needed(entry);
                    kept.iter().any(|(other, _)| other == entry)
                        || (goes_along && !replacement::names(&*pass.driver, DROP, entry))
                });
                leaving = dropped;
                staying.extend(waiting);
                state = describe(&kept, in_use);
            }
        }
        let failed = self.delete(pass, leaving, staying).await?;
        Ok(failed.map_or(state, |cause| State::Troubled(Some(Phase::Running), cause)))
    }

    /// None too if the object is gone already.
    async fn read_if_vital(
        &mut self,
        entry: &Installed,
        staying: &[Installed],
    ) -> Result<Option<Vital>, Cause> {
        if replacement::is_workload(entry) {
            return Ok(self.read_live(entry).await?.map(|live| Vital::WorkloadHealth(live.into())));
        }
        let Some(found) = removal::find(entry, &mut self.watches).await? else { return Ok(None) };
        let entry = entry.clone();
        if Stage::of(&entry.object.group, &entry.kind) == Stage::Registration {
            let is_named_by_volumes = self.is_named_by_volumes(&entry.object.name).await;
            return Ok(Some(Vital::Registration { entry, is_named_by_volumes }));
        }
        let (owned, forbidden) = vital_dependents(&found.client, &found.id).await?;
        if let Some(essential) = self.essential_among(&owned, staying).await? {
            let why = format!("it owns the {essential}, which the driver cannot do without");
            return Ok(Some(Vital::Owner { entry, why, is_essential: true }));
        }
        let why = match (owned.first(), forbidden) {
            (Some(first), _) => format!("it owns the {first}"),
            (None, Some(cause)) => format!("it may own a workload, and the host {}", cause.message),
            (None, None) => return Ok(None),
        };
        Ok(Some(Vital::Owner { entry, why, is_essential: false }))
    }

    async fn is_named_by_volumes(&self, name: &str) -> bool {
        let users = self.context.usage.blockers(&self.context.client, &[name.to_owned()]).await;
        // A list that fails is reported by the check of the whole driver.
        !users.is_ok_and(|users| users.is_empty())
    }

    /// One of `owned` that no consent could drop if it were in the manifests itself.
    async fn essential_among<'a>(
        &mut self,
        owned: &'a [ObjectId],
        staying: &[Installed],
    ) -> Result<Option<&'a ObjectId>, Cause> {
        if owned.is_empty() {
            return Ok(None);
        }
        let mut kinds_left = BTreeSet::new();
        for entry in staying {
            if replacement::is_workload(entry) {
                kinds_left.insert(entry.kind.clone());
            } else if Stage::of(&entry.object.group, &entry.kind) == Stage::CustomResources
                && let Some(found) = removal::find(entry, &mut self.watches).await?
            {
                let (theirs, _) = vital_dependents(&found.client, &found.id).await?;
                kinds_left.extend(theirs.into_iter().map(|id| id.kind));
            }
        }
        kinds_left.remove("CSIDriver");
        for id in owned {
            let is_essential = match id.kind.as_str() {
                "CSIDriver" => self.is_named_by_volumes(&id.name).await,
                "DaemonSet" => !kinds_left.contains("DaemonSet"),
                _ => kinds_left.is_empty(),
            };
            if is_essential {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// From the API server, because a watch may show a replacement as it no longer is.
    async fn read_live(&mut self, entry: &Installed) -> Result<Option<Live>, Cause> {
        let Some(found) = removal::find(entry, &mut self.watches).await? else { return Ok(None) };
        let nodes = if entry.kind == "DaemonSet" {
            nodes_of(&found.client, &found.id).await?
        } else {
            BTreeSet::new()
        };
        Ok(Some(Live { entry: entry.clone(), object: found.object, nodes }))
    }

    async fn what_to_keep(
        &mut self,
        pass: &Pass,
        leaving: &[Installed],
        staying: &[Installed],
    ) -> Result<Vec<(Installed, Kept)>, Cause> {
        let (mut vital, mut live) = (Vec::new(), Vec::new());
        for entry in leaving.iter().filter(|entry| may_be_vital(entry)) {
            vital.extend(self.read_if_vital(entry, staying).await?);
        }
        for entry in staying.iter().filter(|entry| replacement::is_workload(entry)) {
            live.extend(self.read_live(entry).await?);
        }
        let is_dropped = |entry: &Installed| replacement::names(&*pass.driver, DROP, entry);
        let all = vital.iter().zip(replacement::judge(&vital, &live, is_dropped));
        let mut kept: Vec<_> =
            all.filter_map(|(vital, kept)| Some((vital.entry().clone(), kept?))).collect();
        // Whatever is kept keeps the permissions with it.
        if !kept.is_empty() {
            return Ok(kept);
        }

        for entry in staying.iter().filter(|entry| accounts::is_binding(&entry.object)) {
            live.extend(self.read_live(entry).await?);
        }
        for entry in leaving.iter().filter(|entry| may_be_needed(entry) && !is_dropped(entry)) {
            let Some(permission) = self.read_live(entry).await? else { continue };
            let connection =
                self.watches.connect(entry.object.kubeconfig_secret.as_deref()).await?;
            let given = permissions::accounts_of(&permission);
            let holders = crate::account_holders::list(&connection.cluster.client, &given).await?;
            let why = permissions::judge(&permission, &live, &holders);
            kept.extend(why.map(|why| (entry.clone(), why)));
        }
        Ok(kept)
    }

    /// The accounts that have left the manifests, and those of the workloads that have.
    pub(super) async fn old_accounts(&mut self, left: &[Installed]) -> Result<Vec<Account>, Cause> {
        let mut old = Vec::new();
        for entry in left {
            if accounts::is_account(&entry.object) {
                old.push(Account::listed_as(&entry.object));
            } else if replacement::is_workload(entry)
                && let Some(live) = self.read_live(entry).await?
            {
                old.push(Account::of_pods(&entry.object.namespace, replacement::pod_spec(&live)));
            }
        }
        Ok(old)
    }
}

/// A foreign account is never deleted, but it stays in its bindings only while it is on record.
fn may_be_needed(entry: &Installed) -> bool {
    accounts::is_account(&entry.object) || (accounts::is_rbac(&entry.object) && !entry.foreign)
}

fn may_be_vital(entry: &Installed) -> bool {
    let stage = Stage::of(&entry.object.group, &entry.kind);
    let is_vital_kind = replacement::is_workload(entry)
        || matches!(stage, Stage::Registration | Stage::CustomResources);
    // A foreign object is never deleted.
    is_vital_kind && !entry.foreign
}

/// `in_use` says what uses the driver, or why that is not known.
fn describe(kept: &[(Installed, Kept)], in_use: Cause) -> State {
    let mut parts: Vec<_> = kept.iter().map(|(entry, why)| why.in_words(entry)).collect();
    let droppable = kept.iter().filter(|(_, why)| !matches!(why, Kept::Essential(_)));
    let droppable: Vec<_> = droppable.map(|(entry, _)| replacement::label(entry)).collect();
    if !droppable.is_empty() {
        let list = droppable.join(",");
        parts.push(format!("to drop what is not needed, annotate the driver with {DROP}={list}"));
    }
    parts.push(in_use.message);
    let message = parts.join("; ");
    if kept.iter().all(|(_, why)| matches!(why, Kept::Awaiting(_))) {
        State::Waiting(Some(Phase::Running), Cause::new(Reason::ReplacementNotReady, message))
    } else {
        State::Troubled(Some(Phase::Running), Cause::new(in_use.reason, message))
    }
}

/// The workloads and CSIDrivers that would be deleted along with `owner`, and a read that was forbidden.
async fn vital_dependents(
    client: &Client,
    owner: &ObjectId,
) -> Result<(Vec<ObjectId>, Option<Cause>), Cause> {
    let (mut owners, mut owned) = (Owners::new(client), Vec::new());
    for (api_version, kind) in VITAL_KINDS {
        let listed = owners.list_owned(api_version, kind, owner.namespace.as_deref()).await?;
        for metadata in listed.unwrap_or_default() {
            let id = ObjectId::new(api_version, kind, &metadata);
            owners.remember(id.clone(), &metadata);
            if owners.descends_from(&id, owner).await? {
                owned.push(id);
            }
        }
    }
    Ok((owned, owners.forbidden))
}

/// The nodes that a DaemonSet has a pod on.
async fn nodes_of(client: &Client, set: &ObjectId) -> Result<BTreeSet<String>, Cause> {
    let mut nodes = BTreeSet::new();
    let pods = discovery::require_kind(client, "v1", "Pod").await?;
    pods.for_each_object(client, set.namespace.as_deref(), |pod| {
        if pod.owner_references().iter().any(|owner| owner.uid == set.uid) {
            nodes.insert(node_of(&pod).to_owned());
        }
    })
    .await?;
    Ok(nodes)
}

/// Until a DaemonSet's pod is scheduled, only its affinity names its node.
fn node_of(pod: &DynamicObject) -> &str {
    let spec = &pod.data["spec"];
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let meant = &required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
    spec["nodeName"].as_str().unwrap_or(word(meant))
}
