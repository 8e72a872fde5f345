//! A cluster in memory, and a host that goes through the phases of a pass as the operator does.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube_core::{ApiResource, DynamicObject, GroupVersionKind, ResourceExt};
use serde_json::{Value, from_value, json};
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Installed, Phase},
};

use crate::{
    Cause, Effect,
    accounts::{Account, Holder},
    driver::{
        apply::ServedKind,
        deletion::{DeletionPlan, FoundObject},
        entry::{self, LiveObject},
        install::{self, Installation, InstallationEnd},
        manifests::{self, Manifest},
        permissions::Permission,
        prune::{DriverPruning, DriverUse, PruningObjects},
        removal,
        replacement::{OwnedObject, VitalObject},
        status::DriverState,
        usage::Blockers,
    },
    effect::{Change, Done, EffectError, EffectResult, Expect},
    fingerprint,
    object::{ObjectId, group_of},
};

const CLUSTER_SCOPED: [&str; 6] = [
    "CSIDriver",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Namespace",
    "PersistentVolume",
];

/// The manifest of the object with this ID, such as `DaemonSet/node`. Every workload runs as the
/// account `main`, to which every binding gives the role `main`.
pub fn manifest(id: &str) -> Value {
    let (kind, name) = id.split_once('/').unwrap();
    let api_version = match kind {
        "DaemonSet" | "Deployment" => "apps/v1",
        "CSIDriver" => "storage.k8s.io/v1",
        "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Job" => "batch/v1",
        "Plugin" => "example.test/v1",
        _ => "v1",
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if api_version == "apps/v1" {
        let pod =
            json!({"serviceAccountName": "main", "containers": [{"name": "c", "image": "i"}]});
        object["spec"] = json!({"replicas": 1, "template": {"spec": pod}});
    } else if kind == "ClusterRoleBinding" {
        object["roleRef"] = json!({"kind": "ClusterRole", "name": "main"});
        object["subjects"] = json!([{"kind": "ServiceAccount", "name": "main"}]);
    }
    object
}

fn resource(api_version: &str, kind: &str) -> ApiResource {
    let version = api_version.rsplit('/').next().unwrap();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group_of(api_version), version, kind))
}

pub fn id_of(entry: &Installed) -> String {
    format!("{}/{}", entry.kind, entry.object.name)
}

/// What a list of the driver's users gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    Unused,
    InUse,
    Unknown,
}

/// A write that went through.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Applied(String),
    Patched(String),
    Deleted(String),
}

pub struct World {
    /// The driver `a`, with the status that was last saved.
    pub driver: StorageDriver,
    pub others: Vec<StorageDriver>,
    /// Each object by its ID.
    pub objects: BTreeMap<String, DynamicObject>,
    pub usage: Usage,
    /// Whether the pods of a workload become available as soon as it is applied.
    pub pods_start: bool,
    /// The accounts of pods that belong to no workload in the manifests.
    pub stray_pods: Vec<&'static str>,
    /// What each custom resource owns, as IDs.
    pub owned: Vec<(&'static str, &'static str)>,
    pub unserved_kinds: Vec<&'static str>,
    /// The ID of an object to which every write fails, and how.
    pub refused: Option<(String, EffectError)>,
    /// The ID of an object that someone else creates between the host's read and its write.
    pub raced: Option<&'static str>,
    /// The host is killed just after this many more writes.
    pub killed_after: Option<usize>,
    /// The writes of the last pass.
    pub writes: Vec<Write>,
    uids: usize,
}

impl World {
    pub fn new() -> Self {
        Self {
            driver: driver("a"),
            others: Vec::new(),
            objects: BTreeMap::new(),
            usage: Usage::Unused,
            pods_start: true,
            stray_pods: Vec::new(),
            owned: Vec::new(),
            unserved_kinds: Vec::new(),
            refused: None,
            raced: None,
            killed_after: None,
            writes: Vec::new(),
            uids: 0,
        }
    }

    pub fn with_installed(ids: &[&str]) -> Self {
        let mut world = Self::new();
        assert_eq!(world.install(ids), Some(DriverState::Running));
        world
    }

    pub fn status(&self) -> DriverStatus {
        self.driver.status.clone().unwrap_or_default()
    }

    pub fn inventory(&self) -> Vec<String> {
        self.status().related_objects.iter().map(id_of).collect()
    }

    pub fn deleted(&self) -> Vec<&str> {
        let deletes = self.writes.iter().filter_map(|write| match write {
            Write::Deleted(id) => Some(id.as_str()),
            Write::Applied(_) | Write::Patched(_) => None,
        });
        deletes.collect()
    }

    /// Someone else makes an object, in the place of any that has its name.
    pub fn create_foreign(&mut self, id: &str) {
        self.objects.remove(id);
        let mut object = manifest(id);
        object["metadata"]["namespace"] = "kube-system".into();
        self.store(id, object);
    }

    /// Another driver comes to list the object too.
    pub fn share(&mut self, id: &str) {
        let mut status = self.status();
        status.related_objects.retain(|entry| id_of(entry) == id);
        self.others.push(StorageDriver { status: Some(status), ..driver("b") });
    }

    pub fn consent(&mut self, ids: &[&str]) {
        let label = |id: &&str| match id.split_once('/').unwrap() {
            (kind, _) if CLUSTER_SCOPED.contains(&kind) => (*id).to_owned(),
            (kind, name) => format!("{kind}/kube-system/{name}"),
        };
        let list = Vec::from_iter(ids.iter().map(label)).join(", ");
        self.driver.annotations_mut().insert("trimtab.dev/drop".into(), list);
    }

    /// One pass with these objects in the manifests. None if the host was killed.
    pub fn install(&mut self, ids: &[&str]) -> Option<DriverState> {
        self.install_manifests(ids.iter().map(|id| manifest(id)).collect())
    }

    pub fn install_manifests(&mut self, objects: Vec<Value>) -> Option<DriverState> {
        let (driver, status) = (self.driver.clone(), self.begin_pass());
        let manifests = parse(&driver, objects);
        for name in install::csi_drivers_to_check(&driver, &status, &manifests) {
            let live = self.objects.get(&format!("CSIDriver/{name}"));
            if live.is_some_and(|live| !entry::has_our_mark(&live.metadata)) {
                return Some(install::conflict_with(&name));
            }
        }
        let all: Vec<_> = self.others.iter().cloned().map(Arc::new).collect();
        let old = self.live_objects(install::old_workloads(&status, &manifests));
        let inputs = install::apply_inputs(&driver, &all, &status, &manifests, &old);

        let mut installation = Installation::new(&inputs, &manifests, status);
        while let Some(stage) = installation.next_stage() {
            let kinds = stage.manifests.iter().map(|manifest| self.kind_of(manifest)).collect();
            let mut plan = installation.begin_stage(stage, kinds);
            if plan.must_save_first {
                self.driver.status = Some(installation.status().clone());
            }
            for object in plan.objects.iter_mut().filter(|object| object.is_pending()) {
                let id = id_of(&object.entry);
                while object.is_pending()
                    && let Some(step) = object.settle_or_plan(Ok(self.objects.get(&id).cloned()))
                {
                    if step.must_save_first {
                        installation.record(&object.entry);
                        self.driver.status = Some(installation.status().clone());
                    }
                    let result = self.execute(&step.effect)?;
                    object.record_result(step, result);
                }
            }
            installation.end_stage(plan);
        }
        match installation.finish() {
            InstallationEnd::Incomplete(status, state) => {
                self.driver.status = Some(status);
                Some(state)
            }
            InstallationEnd::Complete(pruning) => {
                let usage = self.observe_for(&pruning);
                self.delete(pruning.plan(usage))
            }
        }
    }

    /// One pass that is to remove the driver. None if the host was killed.
    pub fn remove(&mut self) -> Option<DriverState> {
        let status = self.begin_pass();
        self.delete(removal::plan(status, self.users(), removed()))
    }

    fn begin_pass(&mut self) -> DriverStatus {
        self.writes.clear();
        DriverStatus { blockers: Vec::new(), ..self.status() }
    }

    fn users(&self) -> Result<Vec<String>, Cause> {
        match self.usage {
            Usage::Unused => Ok(Vec::new()),
            Usage::InUse => Ok(vec!["PersistentVolume user".into()]),
            Usage::Unknown => Err(Cause::new(Reason::Forbidden, "cannot list pods")),
        }
    }

    fn kind_of(&self, manifest: &Manifest) -> Result<ServedKind, Cause> {
        let kind = manifest.kind();
        if self.unserved_kinds.contains(&kind) {
            return Err(Cause::new(Reason::NotServed, "it is not served"));
        }
        let watched = self.objects.get(&format!("{kind}/{}", manifest.name())).cloned();
        let watched = watched.map(fingerprint::trim);
        Ok(ServedKind {
            resource: resource(manifest.api_version(), kind),
            is_namespaced: !CLUSTER_SCOPED.contains(&kind),
            watched: watched.map(Arc::new),
        })
    }

    fn live_objects(&self, entries: Vec<&Installed>) -> Vec<LiveObject> {
        let live = |entry: &Installed| {
            let object = self.objects.get(&id_of(entry))?.clone();
            Some(LiveObject { entry: entry.clone(), object, nodes: BTreeSet::new() })
        };
        let all = entries.into_iter().filter_map(live);
        all.filter(|live| entry::is_own_object(&live.entry, &live.object.metadata)).collect()
    }

    /// Volumes name only the CSIDriver `a`.
    fn observe_for(&self, pruning: &DriverPruning) -> DriverUse {
        if !pruning.depends_on_usage() {
            return DriverUse::Irrelevant;
        }
        let Some(blockers) = Blockers::among(self.users()) else { return DriverUse::Unused };
        let is_named = |name: &str| name == "a" || self.usage == Usage::Unknown;
        let owned_by = |entry: &Installed| -> Vec<OwnedObject> {
            let ids = self.owned.iter().filter(|(owner, _)| *owner == id_of(entry));
            let owned = ids.map(|(_, id)| id.split_once('/').unwrap()).map(|(kind, name)| {
                let id = ObjectId { kind: kind.into(), name: name.into(), ..ObjectId::default() };
                OwnedObject { id, is_named_by_volumes: is_named(name) }
            });
            owned.collect()
        };

        let mut objects = PruningObjects::default();
        for live in self.live_objects(pruning.leaving_vital()) {
            let (entry, name) = (live.entry.clone(), live.object.name_any());
            objects.vital.push(match entry.kind.as_str() {
                "CSIDriver" => {
                    VitalObject::CsiDriver { entry, is_named_by_volumes: is_named(&name) }
                }
                "Plugin" => {
                    VitalObject::CustomResource { owned: owned_by(&entry), entry, forbidden: None }
                }
                _ => VitalObject::Workload(Box::new(live)),
            });
        }
        let theirs = pruning.staying_custom_resources().into_iter().flat_map(owned_by);
        objects.kinds_owned_by_staying = theirs.map(|owned| owned.id.kind).collect();
        objects.workloads = self.live_objects(pruning.staying_workloads());
        if pruning.depends_on_permissions(&objects) {
            objects.bindings = self.live_objects(pruning.staying_bindings());
            for live in self.live_objects(pruning.leaving_permissions()) {
                let holders = self.stray_pods.iter().map(|name| Holder {
                    pod: "kube-system/stray".into(),
                    account: Account { namespace: "kube-system".into(), name: (*name).into() },
                    is_stopping: false,
                });
                objects.permissions.push(Permission { live, holders: holders.collect() });
            }
        }
        DriverUse::InUse { blockers, objects: Ok(objects) }
    }

    fn delete(&mut self, mut plan: DeletionPlan) -> Option<DriverState> {
        let mut failure = None;
        while let Some(entry) = plan.next_entry(&self.others) {
            if let Some(object) = self.objects.get(&id_of(&entry)).cloned() {
                let found =
                    FoundObject { resource: resource(&entry.api_version, &entry.kind), object };
                if let Some(effect) = plan.effect(&found, &self.others)
                    && let Err(error) = self.execute(&effect)?
                {
                    failure = Some(error.cause("delete it"));
                    break;
                }
            }
            plan.forget();
        }
        let (status, state) = plan.finish(failure);
        self.driver.status = Some(status);
        Some(state)
    }

    /// Unlike the real executor it has no guards, so that it hides no mistake of a plan.
    fn execute(&mut self, effect: &Effect) -> Option<EffectResult> {
        let id = format!("{}/{}", effect.target.resource.kind, effect.target.name);
        assert!(self.inventory().contains(&id), "{id} is written before it is on record");
        if let Some((refused, error)) = &self.refused
            && *refused == id
        {
            return Some(Err(error.clone()));
        }
        if self.raced.take_if(|raced| *raced == id).is_some() {
            assert!(matches!(effect.change, Change::Apply { expect: Expect::Absent, .. }));
            self.create_foreign(&id);
            return Some(Err(api_error(409, "the object has been modified")));
        }
        let live_uid = self.objects.get(&id).and_then(ResourceExt::uid);
        let mut done = Done::default();
        match &effect.change {
            Change::Apply { object, expect, .. } => {
                assert_eq!(*expect, live_uid.map_or(Expect::Absent, Expect::Uid));
                done.written = Some(self.store(&id, object.clone()));
                self.writes.push(Write::Applied(id));
            }
            Change::Delete { uid, .. } => {
                assert_eq!(Some(uid), live_uid.as_ref());
                self.objects.remove(&id);
                self.writes.push(Write::Deleted(id));
            }
            Change::Patch { patch, .. } => {
                json_patch::merge(&mut self.objects.get_mut(&id).unwrap().data, patch);
                self.writes.push(Write::Patched(id));
            }
            other => panic!("a driver has no use for {other:?}"),
        }
        if self.killed_after.take_if(|writes| *writes == self.writes.len()).is_some() {
            return None;
        }
        Some(Ok(done))
    }

    fn store(&mut self, id: &str, mut object: Value) -> DynamicObject {
        self.uids += 1;
        let uid = self.objects.get(id).and_then(ResourceExt::uid);
        object["metadata"]["uid"] = uid.unwrap_or(format!("uid-{}", self.uids)).into();
        let up = i32::from(self.pods_start);
        object["status"] = json!({
            "replicas": 1, "updatedReplicas": 1, "availableReplicas": up, "numberAvailable": up,
            "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1,
            "conditions": [{"type": "Established", "status": if self.pods_start { "True" } else { "False" }}],
        });
        let object: DynamicObject = from_value(object).unwrap();
        self.objects.insert(id.into(), object.clone());
        object
    }
}

pub fn driver(name: &str) -> StorageDriver {
    StorageDriver::new(name, from_value(json!({"manifests": [{"configMap": "m"}]})).unwrap())
}

pub fn removed() -> DriverState {
    DriverState::AtRest(Some(Phase::Removed), Cause::new(Reason::Removed, ""))
}

/// The state as one line, such as `Waiting InUse: it is not removed …`.
pub fn summary(state: Option<DriverState>) -> String {
    match state.unwrap() {
        DriverState::Running => "Running".into(),
        DriverState::AtRest(_, cause) => format!("AtRest {}: {cause}", cause.reason),
        DriverState::Waiting(_, cause) => format!("Waiting {}: {cause}", cause.reason),
        DriverState::Degraded(_, cause) => format!("Degraded {}: {cause}", cause.reason),
    }
}

pub fn api_error(code: u16, message: &str) -> EffectError {
    EffectError::Api { code: Some(code), message: message.into() }
}

fn parse(driver: &StorageDriver, objects: Vec<Value>) -> Vec<Manifest> {
    let list = json!({"kind": "List", "items": objects}).to_string();
    let config_map = from_value(json!({"data": {"k": list}})).unwrap();
    manifests::read(&driver.spec, |_| Some(&config_map)).unwrap().objects
}
