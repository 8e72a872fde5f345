//! Deletes what has left the manifests, unless a driver that is in use needs it.

use std::collections::BTreeSet;

use kube::{Client, ResourceExt, api::DynamicObject};
use trimtab_api::driver::{Installed, Phase};

use super::{DriverReconciler, Pass};
use crate::{
    cluster::{
        discovery,
        owners::{ObjectId, Owners},
    },
    driver::{
        manifests::Stage,
        removal,
        replacement::{self, DROP, Kept, Live, Vital},
        state::State,
    },
    each::Setback,
    json::word,
    report::Cause,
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
    ) -> Result<State, Setback> {
        let mut leaving = pass.status.related_objects.clone();
        leaving.retain(|old| !staying.iter().any(|entry| entry.is_same_as(old)));
        let mut state = State::Running;
        if leaving.iter().any(may_be_vital)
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
                let (dropped, waiting): (Vec<_>, Vec<_>) = leaving.into_iter().partition(|entry| {
                    replacement::names(&*pass.driver, DROP, entry)
                        && kept.iter().all(|(other, _)| other != entry)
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
    async fn read_if_vital(&mut self, entry: &Installed) -> Result<Option<Vital>, Cause> {
        if replacement::is_workload(entry) {
            return Ok(self.read_workload(entry).await?.map(|live| Vital::Workload(live.into())));
        }
        let Some(found) = removal::find(entry, &mut self.lookout).await? else { return Ok(None) };
        let entry = entry.clone();
        if Stage::of(&entry.object.group, &entry.kind) == Stage::Registration {
            let (usage, client) = (&self.shared.usage, &self.shared.client);
            let users = usage.blockers(client, std::slice::from_ref(&entry.object.name)).await;
            // A list that fails is reported by the check of the whole driver.
            let is_named_by_volumes = !users.is_ok_and(|users| users.is_empty());
            return Ok(Some(Vital::Registration { entry, is_named_by_volumes }));
        }
        let why = why_vital(&found.client, &found.id).await?;
        Ok(why.map(|why| Vital::Owner { entry, why }))
    }

    /// From the API server, because a watch may show a replacement as it no longer is.
    async fn read_workload(&mut self, entry: &Installed) -> Result<Option<Live>, Cause> {
        let Some(found) = removal::find(entry, &mut self.lookout).await? else { return Ok(None) };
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
        let (mut vital, mut workloads) = (Vec::new(), Vec::new());
        for entry in leaving.iter().filter(|entry| may_be_vital(entry)) {
            vital.extend(self.read_if_vital(entry).await?);
        }
        for entry in staying.iter().filter(|entry| replacement::is_workload(entry)) {
            workloads.extend(self.read_workload(entry).await?);
        }
        let is_dropped = |entry: &Installed| replacement::names(&*pass.driver, DROP, entry);
        let all = vital.iter().zip(replacement::judge(&vital, &workloads, is_dropped));
        Ok(all.filter_map(|(vital, kept)| Some((vital.entry().clone(), kept?))).collect())
    }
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
        State::Waiting(Some(Phase::Running), Cause::new("ReplacementNotReady", message))
    } else {
        State::Troubled(Some(Phase::Running), Cause::new(in_use.reason, message))
    }
}

/// None if no workload or CSIDriver would be deleted along with `owner`.
async fn why_vital(client: &Client, owner: &ObjectId) -> Result<Option<String>, Cause> {
    let mut owners = Owners::new(client);
    for (api_version, kind) in VITAL_KINDS {
        let listed = owners.list_owned(api_version, kind, owner.namespace.as_deref()).await?;
        for metadata in listed.unwrap_or_default() {
            let id = ObjectId::new(api_version, kind, &metadata);
            owners.remember(id.clone(), &metadata);
            if owners.descends_from(&id, owner).await? {
                return Ok(Some(format!("it owns the {id}")));
            }
        }
    }
    Ok(owners
        .forbidden
        .map(|cause| format!("it may own a workload, and the host {}", cause.message)))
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
