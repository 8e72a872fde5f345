//! Reads a rollout with its workload and pods, and judges whether its status is up to date.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::{Value, json};
use trimtab_api::{
    BatchRollout,
    rollout::{ABORT, RETRY, RolloutStatus},
};
use trimtab_decision::Timestamp;
use trimtab_operator::{
    cluster::{self, parsed},
    rollout::{
        pods::{Members, Pod},
        workload::{Template, Workload},
    },
};
use trimtab_plan::rollout::daemon_set::DaemonSet;

use crate::{failure::Failure, output};

/// Images by container name.
pub type Images = BTreeMap<String, String>;

/// A rollout and what was read around it.
pub struct Snapshot {
    pub rollout: BatchRollout,
    pub set: SetLookup,
    /// None if they were not read. No outcome depends on them.
    pub pods: Option<Pods>,
}

/// What came of looking for a rollout's workload.
pub enum SetLookup {
    Found(Box<Workload>),
    Missing,
    /// It may exist, but could not be read.
    Unknown,
}

impl From<Option<Workload>> for SetLookup {
    fn from(set: Option<Workload>) -> Self {
        set.map_or(Self::Missing, |set| Self::Found(Box::new(set)))
    }
}

/// The pods that a workload selects.
#[derive(Default)]
pub struct Pods {
    all: Vec<Pod>,
    /// Each pod's images, by its name. The host's own `Pod` leaves them out.
    pub images: BTreeMap<String, Images>,
}

impl FromIterator<Value> for Pods {
    fn from_iter<I: IntoIterator<Item = Value>>(objects: I) -> Self {
        let mut pods = Self::default();
        for object in objects {
            let Some(pod) = parsed::without_faults::<Pod>(object.clone()) else { continue };
            // A pod has its containers where a template has them.
            pods.images.insert(pod.name_any(), Template::from(object).images);
            pods.all.push(pod);
        }
        pods
    }
}

impl Snapshot {
    /// Reads the rollout of this name in the client's namespace, and its workload.
    pub async fn find(client: &Client, name: &str) -> kube::Result<Option<Self>> {
        let rollouts = Api::<BatchRollout>::default_namespaced(client.clone());
        let Some(rollout) = parsed::get_opt(&rollouts, name).await? else { return Ok(None) };
        let set = set_of(client, &rollout).await?.into();
        Ok(Some(Self { rollout, set, pods: None }))
    }

    /// As [`Self::find`], for a rollout that must exist.
    pub async fn read(client: &Client, name: &str) -> Result<Self, Failure> {
        let found = Self::find(client, name).await;
        found.map_err(Failure::cannot(format!("read {name}")))?.ok_or_else(|| missing(client, name))
    }

    /// Reads the workload and the pods as far as it can, with a note of what it cannot.
    pub async fn around(client: &Client, rollout: BatchRollout) -> Self {
        let set = match set_of(client, &rollout).await {
            Ok(set) => set.into(),
            Err(error) => {
                note_unread(&format!("the {}", rollout.spec.workload().0), &error);
                SetLookup::Unknown
            }
        };
        let mut snapshot = Self { rollout, set, pods: None };
        if let Err(error) = snapshot.read_pods(client).await {
            note_unread("the pods", &error);
        }
        snapshot
    }

    /// Fills in `pods`, if there is a workload.
    pub async fn read_pods(&mut self, client: &Client) -> kube::Result<()> {
        let Some(set) = self.set() else { return Ok(()) };
        let namespace = set.namespace().unwrap_or_default();
        let resource = ApiResource::erase::<v1::Pod>(&());
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource);
        let listed = parsed::list_with_remains(&api, &set.selecting_pods()).await?;
        self.pods = Some(listed.iter().map(|pod| json!(pod)).collect());
        Ok(())
    }

    pub fn set(&self) -> Option<&Workload> {
        match &self.set {
            SetLookup::Found(set) => Some(set),
            SetLookup::Missing | SetLookup::Unknown => None,
        }
    }

    /// The set's own pods by position, if both were read.
    pub fn members(&self) -> Option<Members<'_>> {
        let now = Timestamp(jiff::Timestamp::now().as_second());
        let (set, pods) = (self.set()?, &self.pods.as_ref()?.all);
        if self.rollout.spec.evicts() {
            return Some(Members::by_eviction(&self.rollout, set, pods, None, now));
        }
        Some(Members::new(set, pods, now))
    }

    /// The status, if it speaks of the latest spec and orders, and of the set as it is.
    pub fn current_status(&self) -> Option<&RolloutStatus> {
        if self.why_out_of_date().is_some() { None } else { self.rollout.status.as_ref() }
    }

    /// What the status does not take into account yet. None if it is up to date.
    pub fn why_out_of_date(&self) -> Option<&'static str> {
        let rollout = &self.rollout;
        let status = match &rollout.status {
            Some(status) if status.observed_generation.is_some() => status,
            _ => return Some("no host has seen this rollout"),
        };
        if status.observed_generation != rollout.metadata.generation {
            return Some("no host has seen its latest spec");
        }
        let has_orders = rollout.annotation(ABORT) != status.record.handled_abort.as_ref()
            || rollout.annotation(RETRY) != status.record.handled_retry.as_ref();
        if has_orders && trimtab_api::is_true(&status.conditions, "Claimed") {
            return Some("no host has seen the latest abort or retry");
        }
        let claimed = status.claim.as_ref().map(|claim| &claim.uid);
        let is_behind = match &self.set {
            SetLookup::Found(set) => {
                status.observed_workload_generation < set.metadata.generation
                    || (claimed.is_some() && claimed != set.metadata.uid.as_ref())
            }
            SetLookup::Missing => claimed.is_some(),
            SetLookup::Unknown => false,
        };
        if is_behind && rollout.spec.daemon_set.is_some() {
            return Some("no host has seen the latest change of the DaemonSet");
        }
        if is_behind {
            return Some("no host has seen the latest change of the StatefulSet");
        }
        None
    }
}

async fn set_of(client: &Client, rollout: &BatchRollout) -> kube::Result<Option<Workload>> {
    let namespace = rollout.namespace().unwrap_or_default();
    let Some(name) = &rollout.spec.daemon_set else {
        let sets = Api::namespaced(client.clone(), &namespace);
        return parsed::get_opt(&sets, &rollout.spec.stateful_set).await;
    };
    let set = parsed::get_opt(&Api::namespaced(client.clone(), &namespace), name).await?;
    Ok(set.map(|set| daemon_set_of(rollout, &set)))
}

/// A DaemonSet does not name its revision, so that is known once a host has seen its template.
pub fn daemon_set_of(rollout: &BatchRollout, set: &DaemonSet) -> Workload {
    let template = Workload::of_daemon_set(set, None).template().hash.clone();
    let status = rollout.status.as_ref().filter(|status| status.record.template_hash == template);
    Workload::of_daemon_set(set, status.and_then(|status| status.revision.clone()))
}

/// Reads the rollout alone, from the client's namespace.
pub async fn rollout(client: &Client, name: &str) -> Result<BatchRollout, Failure> {
    let found = parsed::get_opt(&Api::default_namespaced(client.clone()), name).await;
    found.map_err(Failure::cannot(format!("read {name}")))?.ok_or_else(|| missing(client, name))
}

pub fn missing(client: &Client, name: &str) -> Failure {
    let namespace = client.default_namespace();
    Failure::failed(format!("there is no BatchRollout {name} in the namespace {namespace}"))
}

/// Tells the user that a command goes on without `what`.
pub fn note_unread(what: &str, error: &kube::Error) {
    if crate::failure::is_forbidden(error) {
        output::note(&format!("note: you may not read {what}"));
    } else {
        output::note(&format!("note: cannot read {what}: {}", cluster::describe(error)));
    }
}
