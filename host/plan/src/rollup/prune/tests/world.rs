//! A small cluster with the rollup `ours`, and a host that runs passes of pruning in it.

use std::collections::BTreeMap;

use kube_core::{ApiResource, DynamicObject};
use serde_json::{from_value, json};
use trimtab_api::{
    Reason, StatusRollup, find_condition,
    rollup::{RelatedObject, RelatedStatus, RollupStatus},
};
use trimtab_decision::Timestamp;

use super::oracle;
use crate::{
    Cause, Effect,
    accounts::{Account, Holder},
    conditions::{Conditions, Health},
    effect::{Change, Done, EffectError, EffectResult},
    rollup::{
        ServedResource,
        prune::{
            self, ListedDependents, PruningReads, PruningStep, Read, Removal, ResourceKey,
            RollupPruning, SourceProgress, upgrade,
        },
    },
};

const RBAC: &str = "rbac.authorization.k8s.io";
/// Each object that can exist: its name, group and resource, and whether that is namespaced.
pub const OBJECTS: [(&str, &str, &str, bool); 13] = [
    ("settings", "", "configmaps", true),
    ("gateway", "example.test", "gateways", true),
    ("routes", "", "configmaps", true),
    ("agent", "apps", "deployments", true),
    ("role", RBAC, "clusterroles", false),
    ("binding", RBAC, "clusterrolebindings", false),
    ("account", "", "serviceaccounts", true),
    ("namespace", "", "namespaces", false),
    ("claim", "", "persistentvolumeclaims", true),
    ("volume", "", "persistentvolumes", false),
    ("crd", "apiextensions.k8s.io", "customresourcedefinitions", false),
    ("project", "project.openshift.io", "projects", false),
    ("ours", "trimtab.dev", "statusrollups", false),
];
/// Dependents with their owners.
const OWNERS: [(&str, &str); 3] =
    [("gateway", "settings"), ("routes", "gateway"), ("claim", "settings")];

/// The entry for one of [`OBJECTS`], or an odd way to write it. `NAME@secret` goes through a Secret
/// that leads back to the same cluster, `NAME@stray` has a namespace exactly if it should not,
/// `NAME@nameless` has no name, and `NAME@unserved` is in a group that is not served.
pub fn related(text: &str) -> RelatedObject {
    let (name, oddity) = text.split_once('@').unwrap_or((text, ""));
    let (_, group, resource, is_namespaced) = *OBJECTS.iter().find(|row| row.0 == name).unwrap();
    let has_namespace = is_namespaced != (oddity == "stray");
    RelatedObject {
        group: if oddity == "unserved" { "unserved.test" } else { group }.into(),
        resource: resource.into(),
        namespace: if has_namespace { "shop" } else { "" }.into(),
        name: if oddity == "nameless" { "" } else { name }.into(),
        kubeconfig_secret: if oddity == "secret" { Some("loop".into()) } else { None },
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub uid: String,
    pub owner_uid: Option<String>,
    pub has_finalizer: bool,
}

/// The one pod. It runs as `account`, or as `bound`, which is the subject of `binding`.
#[derive(Clone, Copy, Debug)]
pub struct Pod {
    pub account: &'static str,
    pub is_stopping: bool,
}

/// Requests that the API server can be made to refuse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Discovery,
    Uid,
    Policy,
    Sources,
    Bindings,
    Pods,
    Owners,
    Delete,
}

/// What one pass did.
#[derive(Debug, Default)]
pub struct Pass {
    pub reads: Vec<Request>,
    pub deletes: Vec<Effect>,
    pub events: Vec<Reason>,
    pub asks_for_retry: bool,
}

pub struct World {
    /// By name.
    pub objects: BTreeMap<String, Object>,
    pub ours: StatusRollup,
    pub other: StatusRollup,
    /// The version that the Deployment `web` carries. It is the rollup's one source.
    pub web_version: &'static str,
    pub web_has_old_pod: bool,
    pub policy_stands: bool,
    pub pod: Option<Pod>,
    pub refused: Option<Request>,
    uids_given: u32,
    now: i64,
}

impl World {
    /// Every object exists, and `ours` is Ready at version 1 with `listed` recorded.
    pub fn listing(listed: &[&str]) -> Self {
        let rollup = |name: &str, spec| {
            let metadata = json!({"name": name, "uid": name, "generation": 1});
            from_value(json!({"metadata": metadata, "spec": spec, "status": {}})).unwrap()
        };
        let web = json!({"name": "Web", "apiVersion": "apps/v1", "kind": "Deployment", "objectName": "web"});
        let mut world = Self {
            objects: BTreeMap::new(),
            ours: rollup("ours", json!({"version": "1", "prune": true, "sources": [web]})),
            other: rollup("other", json!({})),
            web_version: "1",
            web_has_old_pod: false,
            policy_stands: true,
            pod: None,
            refused: None,
            uids_given: 0,
            now: 0,
        };
        for (name, ..) in OBJECTS {
            world.create(name);
        }
        world.list(listed);
        world.merge(true, "1");
        world.pass();
        world
    }

    /// Makes an object anew, in the place of any that has the name.
    pub fn create(&mut self, name: &str) {
        self.uids_given += 1;
        let uid = if name == "ours" { name.into() } else { format!("uid-{}", self.uids_given) };
        let owner = OWNERS.iter().find(|(dependent, _)| *dependent == name);
        let owner_uid = owner.and_then(|(_, owner)| Some(self.objects.get(*owner)?.uid.clone()));
        self.objects.insert(name.into(), Object { uid, owner_uid, has_finalizer: false });
    }

    pub fn set_finalizer(&mut self, name: &str, present: bool) {
        if let Some(object) = self.objects.get_mut(name) {
            object.has_finalizer = present;
        }
    }

    /// Edits the list of `ours`. The merger is taken to see the edit at once.
    pub fn list(&mut self, listed: &[&str]) {
        self.ours.spec.related_objects = Some(listed.iter().copied().map(related).collect());
    }

    /// Gives the other rollup a list, with the UIDs that its objects have now.
    pub fn other_lists(&mut self, listed: &[&str]) {
        let objects: Vec<_> = listed.iter().copied().map(related).collect();
        let entries = objects.iter().map(|object| RelatedStatus {
            object: object.clone(),
            uid: self.uid_under(object),
            pruning: None,
        });
        let related_objects = entries.collect();
        self.other.status = Some(RollupStatus { related_objects, ..RollupStatus::default() });
        self.other.spec.related_objects = Some(objects);
    }

    /// Writes the merger's part of the status, which need not be true of the cluster.
    pub fn merge(&mut self, is_ready: bool, version: &str) {
        let generation = self.ours.metadata.generation;
        let status = self.ours.status.get_or_insert_default();
        status.observed_generation = generation;
        status.version = Some(version.into());
        let health = if is_ready { Health::Ready } else { Health::Reconciling };
        Conditions { list: &mut status.conditions, generation, now: Timestamp(self.now) }
            .set_health(health, &Cause::new(Reason::AsExpected, ""));
    }

    pub fn status(&self) -> &RollupStatus {
        self.ours.status.as_ref().unwrap()
    }

    /// The condition `Pruned`, as `Reason: message`.
    pub fn pruned(&self) -> String {
        match find_condition(&self.status().conditions, "Pruned") {
            Some(condition) => format!("{}: {}", condition.reason, condition.message),
            None => "absent".into(),
        }
    }

    /// The UID of the object that an entry names, if there is one.
    pub fn uid_under(&self, object: &RelatedObject) -> Option<String> {
        let served = served(&ResourceKey::of(object))?;
        if served.is_namespaced && object.namespace.is_empty() {
            return None;
        }
        Some(self.objects.get(&object.name)?.uid.clone())
    }

    /// Whether the object `name` is owned by the one with `uid`, through any chain of owners.
    pub fn is_owned_by(&self, name: &str, uid: &str) -> bool {
        let Some(owner_uid) = self.objects.get(name).and_then(|found| found.owner_uid.as_ref())
        else {
            return false;
        };
        let owner = self.objects.iter().find(|(_, owner)| owner.uid == *owner_uid);
        owner_uid == uid || owner.is_some_and(|(owner, _)| self.is_owned_by(owner, uid))
    }

    /// Runs one pass as the operator does, with the oracle looking at each write.
    pub fn pass(&mut self) -> Pass {
        self.now += 5;
        let rollup = self.ours.clone();
        let mut pass = Pass::default();
        let mut pruning = RollupPruning::new(&rollup);
        for (position, object) in pruning.without_uid() {
            let found = self.ask(Request::Uid, &mut pass).map(|()| self.uid_under(&object));
            pruning.record_uid(position, found);
        }

        let rollups = vec![rollup.clone(), self.other.clone()];
        let mut observed = PruningReads { rollups, ..PruningReads::default() };
        for entry in pruning.leaving() {
            let removal = loop {
                let read = match pruning.plan(&entry, &observed) {
                    PruningStep::Settled(removal) => break removal,
                    PruningStep::ReadFirst(read) => read,
                };
                if let Err(cause) = self.read(read, &entry, &mut observed, &mut pass) {
                    break Removal::Keep(cause);
                }
            };
            match removal {
                Removal::Forget => {}
                Removal::Keep(cause) => pruning.keep(entry, cause),
                Removal::Delete(effect) => self.delete(&mut pruning, entry, *effect, &mut pass),
            }
        }

        let update = pruning.finish(Timestamp(self.now));
        oracle::check_status(self, &update.status);
        self.ours.status = Some(update.status);
        pass.asks_for_retry = update.retry_after.is_some();
        pass
    }

    fn delete(
        &mut self,
        pruning: &mut RollupPruning,
        entry: RelatedStatus,
        effect: Effect,
        pass: &mut Pass,
    ) {
        oracle::check_delete(self, &effect, &pass.deletes);
        match self.execute(&effect) {
            Err(error) => pruning.delete_failed(entry, &effect, &error),
            Ok(done) => {
                let events = prune::events_of_delete(&entry, &done);
                pass.events.extend(events.into_iter().map(|(_, cause)| cause.reason));
                if prune::may_have_pods(&entry.object) {
                    let found =
                        self.ask(Request::Uid, pass).map(|()| self.uid_under(&entry.object));
                    pruning.workload_deleted(entry, found);
                }
            }
        }
        pass.deletes.push(effect);
    }

    fn execute(&mut self, effect: &Effect) -> EffectResult {
        let Change::Delete { uid, .. } = &effect.change else { panic!("{effect:?} is no delete") };
        if self.refused == Some(Request::Delete) {
            return Err(EffectError::Api { code: Some(403), message: "refused".into() });
        }
        let name = &effect.target.name;
        let Some(object) = self.objects.get(name).filter(|object| object.uid == *uid) else {
            return Ok(Done { was_gone: true, ..Done::default() });
        };
        if !object.has_finalizer {
            self.objects.remove(name);
        }
        Ok(Done::default())
    }

    fn ask(&self, request: Request, pass: &mut Pass) -> Result<(), Cause> {
        pass.reads.push(request);
        if self.refused == Some(request) {
            return Err(Cause::new(Reason::Forbidden, format!("cannot read {request:?}")));
        }
        Ok(())
    }

    fn read(
        &self,
        read: Read,
        entry: &RelatedStatus,
        observed: &mut PruningReads,
        pass: &mut Pass,
    ) -> Result<(), Cause> {
        let account = |name: &str| Account { namespace: "shop".into(), name: name.into() };
        match read {
            Read::Resource(key) => {
                self.ask(Request::Discovery, pass)?;
                observed.resources.insert(key.clone(), served(&key));
            }
            Read::Policy => {
                self.ask(Request::Policy, pass)?;
                observed.policy_stands = Some(self.policy_stands);
            }
            Read::Sources => {
                self.ask(Request::Sources, pass)?;
                let source = &self.ours.spec.sources[0];
                let awaited = upgrade::awaited_of_source(&self.ours, source, &self.web());
                observed.sources =
                    Some(awaited.map_or(SourceProgress::Finished, SourceProgress::Unfinished));
            }
            Read::Bindings(bindings) => {
                self.ask(Request::Bindings, pass)?;
                let existing = bindings.iter().filter_map(|binding| self.uid_under(binding));
                observed.bound_accounts = Some(existing.map(|_| account("bound")).collect());
            }
            Read::Holders(accounts) => {
                self.ask(Request::Pods, pass)?;
                let pods = self.pod.iter().filter(|pod| accounts.contains(&account(pod.account)));
                let holders = pods.map(|pod| Holder {
                    pod: "shop/old".into(),
                    account: account(pod.account),
                    is_stopping: pod.is_stopping,
                });
                observed.holders = Some(holders.collect());
            }
            Read::Dependents { owner, candidates } => {
                self.ask(Request::Owners, pass)?;
                let mut dependents = ListedDependents::NoneFound { forbidden: None };
                for candidate in candidates {
                    let object = &candidate.entry.object;
                    if self.uid_under(object) == candidate.entry.uid
                        && self.is_owned_by(&object.name, &owner.uid)
                    {
                        let served = served(&ResourceKey::of(object)).unwrap();
                        let id = prune::object_id(&candidate.entry, &served);
                        dependents = ListedDependents::Found { id, listed_by: candidate.listed_by };
                    }
                }
                observed.dependents = Some((entry.clone(), dependents));
            }
        }
        Ok(())
    }

    fn web(&self) -> DynamicObject {
        let labels = json!({"trimtab.dev/version": self.web_version});
        let metadata =
            json!({"name": "web", "namespace": "shop", "generation": 1, "labels": labels});
        let pods = if self.web_has_old_pod { 2 } else { 1 };
        let status = json!({"observedGeneration": 1, "replicas": pods, "updatedReplicas": 1, "availableReplicas": pods});
        from_value(json!({"metadata": metadata, "spec": {"replicas": 1}, "status": status}))
            .unwrap()
    }
}

/// Discovery. For short, a kind is called by its plural.
fn served(key: &ResourceKey) -> Option<ServedResource> {
    let (_, group, plural, is_namespaced) =
        *OBJECTS.iter().find(|row| row.1 == key.group && row.2 == key.plural)?;
    let resource = ApiResource {
        group: group.into(),
        version: "v1".into(),
        api_version: format!("{group}/v1").trim_start_matches('/').into(),
        kind: plural.into(),
        plural: plural.into(),
    };
    Some(ServedResource { resource, is_namespaced, has_status_subresource: false })
}
