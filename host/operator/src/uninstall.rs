//! Leaves a cluster that no host runs in any more with nothing claimed or undeletable.
//!
//! It first takes the claims off StatefulSets, and then the finalizers off the host's own objects. A
//! step that fails is noted, and the others go on.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde::Serialize;
use trimtab_api::BatchRollout;
use trimtab_plan::{
    Effect,
    conditions::Health,
    metadata,
    rollout::{
        departure::{self, Departure},
        pods::{Members, Pod},
        workload::Workload,
    },
    uninstall::leftovers,
};
use trimtab_runtime::{
    client::Object,
    clock,
    error::{failure, status_code},
    events, executor, leader, parsed,
};

use crate::controllers::migration;

const LEASE_POLL: Duration = Duration::from_millis(250);
/// The longest term of a Lease that is waited out.
const LONGEST_LEASE_SECONDS: i32 = 300;

/// How a [`Step`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// It was done, or in a dry run it would be.
    Done,
    /// Something is left for a person to do.
    Unfinished,
    /// It could not be done, and uninstalling should be tried again.
    Failed,
}

/// One line of the report.
#[derive(Debug, Serialize)]
pub struct Step {
    pub object: String,
    pub fate: Fate,
    pub message: String,
}

/// The name of a host that is seen to renew the Lease, or to take it over. It would undo everything.
pub async fn running_host(client: &Client, namespace: &str) -> kube::Result<Option<String>> {
    let leases = Api::<Lease>::namespaced(client.clone(), namespace);
    let Some(mut seen) = leases.get_opt(leader::NAME).await? else { return Ok(None) };
    let seconds = match (leader::holder(&seen), &seen.spec) {
        (Some(_), Some(spec)) => spec.lease_duration_seconds.unwrap_or(0),
        _ => 0,
    };
    let term = Duration::from_secs(seconds.clamp(0, LONGEST_LEASE_SECONDS).unsigned_abs().into());
    let end = Instant::now() + term + leader::LONGEST_POLL;
    while Instant::now() < end {
        tokio::time::sleep(LEASE_POLL).await;
        let latest = leases.get_opt(leader::NAME).await?.unwrap_or_default();
        if let Some(holder) = leader::holder(&latest)
            && latest.resource_version() != seen.resource_version()
        {
            return Ok(Some(holder.into()));
        }
        seen = latest;
    }
    Ok(None)
}

/// Uninstalls, and reports each step. It deletes nothing, and is safe to repeat.
pub async fn run(client: Client, is_dry_run: bool) -> Vec<Step> {
    let mut uninstall = Uninstall { client: client.clone(), is_dry_run, steps: Vec::new() };
    uninstall.release_sets().await;
    let are_sets_released = uninstall.steps.iter().all(|step| step.fate != Fate::Failed);
    for resource in trimtab_api::resources() {
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        for object in uninstall.list(&api, &ListParams::default()).await.unwrap_or_default() {
            uninstall.free(&resource, &object, are_sets_released).await;
        }
    }
    uninstall.steps
}

struct Uninstall {
    client: Client,
    is_dry_run: bool,
    steps: Vec<Step>,
}

impl Uninstall {
    /// Takes the claim off every StatefulSet, even one whose rollout is gone.
    async fn release_sets(&mut self) {
        let (client, all) = (self.client.clone(), ListParams::default());
        let Some(rollouts) = self.list(&Api::<BatchRollout>::all(client.clone()), &all).await
        else {
            return;
        };
        for set in self.list(&Api::<Workload>::all(client), &all).await.unwrap_or_default() {
            let Some(claim) = set.claim() else { continue };
            let rollout = rollouts.iter().find(|one| one.metadata.uid.as_ref() == Some(claim));
            self.release_set(&set, rollout).await;
        }
    }

    async fn release_set(&mut self, set: &Workload, rollout: Option<&BatchRollout>) {
        let name = format!("StatefulSet {}", metadata::path(&set.metadata));
        if !set.is_observed() {
            let message = "Kubernetes has not yet seen its latest change; try again";
            return self.note(&name, Fate::Failed, message);
        }
        let api = Api::<Pod>::namespaced(self.client.clone(), &set.namespace().unwrap_or_default());
        let Some(pods) = self.list(&api, &set.selecting_pods()).await else { return };
        let members = Members::new(set, &pods, clock::now());
        let Departure { effect, health, cause } = departure::depart(rollout, &members);
        if !self.execute(&name, &effect, "release it").await {
            return;
        }
        if !self.is_dry_run {
            events::publish(&self.client, set, health, &cause).await;
        }
        let fate = if health == Health::Ready { Fate::Done } else { Fate::Unfinished };
        self.note(&name, fate, cause.message);
    }

    /// Lets one of the host's own objects be deleted, and notes any work of it that is not done.
    async fn free(
        &mut self,
        resource: &ApiResource,
        object: &DynamicObject,
        are_sets_released: bool,
    ) {
        let name = format!("{} {}", resource.kind, metadata::path(&object.metadata));
        let left = leftovers(resource, object, are_sets_released);
        if let Some(message) = left.unfinished {
            self.note(&name, Fate::Unfinished, message);
        }
        if let Some(target) = left.migrating
            && !self.is_dry_run
            && let Err(cause) = migration::clear_crd_condition(&self.client, &target).await
        {
            self.note(&name, Fate::Failed, cause.message);
        }
        if let Some(effect) = left.finalizer_removal
            && self.execute(&name, &effect, "remove its finalizer").await
        {
            self.note(&name, Fate::Done, "its finalizer is removed");
        }
    }

    /// Makes a write, unless this is a dry run. If it fails, this notes that and returns false.
    async fn execute(&mut self, object: &str, effect: &Effect, doing: &str) -> bool {
        if !self.is_dry_run
            && let Err(error) = executor::execute_unconditionally(&self.client, effect).await
        {
            self.note(object, Fate::Failed, error.cause(doing).message);
            return false;
        }
        true
    }

    /// Lists objects, with what remains of each unreadable one. The list is empty if their CRD is gone
    /// already. If it fails, this notes that and returns None.
    async fn list<K: Object>(&mut self, api: &Api<K>, params: &ListParams) -> Option<Vec<K>> {
        let listed = match parsed::list(api, params).await {
            Ok(listed) => listed,
            Err(error) if status_code(&error) == Some(404) => return Some(Vec::new()),
            Err(error) => {
                self.note(api.resource_url(), Fate::Failed, failure("list them", &error).message);
                return None;
            }
        };
        let mut all = listed.readable;
        for object in listed.unreadable {
            match &object.remains {
                Some(remains) => all.push(K::clone(remains)),
                None => self.note(api.resource_url(), Fate::Failed, object.cause("object").message),
            }
        }
        Some(all)
    }

    fn note(&mut self, object: &str, fate: Fate, message: impl Into<String>) {
        self.steps.push(Step { object: object.into(), fate, message: message.into() });
    }
}
