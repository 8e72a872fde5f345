//! A source, a plugin and a standby, with syncs taken through their phases as the operator does.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::DynamicObject;
use serde_json::json;
use trimtab_api::{
    Reason, Standby,
    standby::{Claims, StandbySpec, StandbyStatus},
};
use trimtab_decision::{
    Checked, Timestamp,
    placement::{Answer, Override, Placement, Request},
};

use super::cluster::{Cluster, INVENTORY, NAMESPACE, manifest, resource, target};
use crate::{
    Cause,
    json::str_or_empty,
    standby::{
        abridged::{self, Abridger},
        adopt,
        forms::Wanted,
        inventory::{Address, Identity, Inventory, StandbyState},
        loss,
        placing::Placer,
        replacement,
        source::{Collected, Collection, Gap},
        stored::StoredInventory,
        sync::{Placements, Slot, SyncPlan},
        transition::select::ActivateOptions,
    },
    time,
};

/// The message of whatever stopped a sync or a transition.
pub type Stopped = Box<dyn std::error::Error>;

/// What the plugin says about a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Copy,
    Suspend,
    Stash,
    Skip,
    Fault,
    /// The policy has not loaded, so no plugin is asked.
    NotAsked,
}

#[derive(Clone, Debug)]
pub struct World {
    pub standby: Standby,
    pub source: Cluster,
    pub destination: Cluster,
    /// For a kind that is not here, the plugin gives the usual reply.
    pub replies: BTreeMap<&'static str, Reply>,
    /// How the plugin suspends an object.
    pub overrides: Vec<Override>,
    /// A kind that the source does not let the host list.
    pub unlisted: Option<&'static str>,
    /// Each request of the latest sync.
    pub asked: Vec<Request>,
    pub now: Timestamp,
    pub namespace_uid: &'static str,
    /// The flags of each activation.
    pub options: ActivateOptions,
    pub kept_whole: HashSet<Identity>,
}

pub fn collected(cluster: &Cluster, kind: &str, name: &str) -> Option<Collected> {
    let resource = resource(str_or_empty(&cluster.get(kind, name)["apiVersion"]), kind);
    Collected::new(&resource, NAMESPACE, cluster.read(kind, name)?)
}

impl World {
    /// The source has an object of the size 1 for each kind and name, and the standby is empty.
    pub fn with(objects: &[(&str, &str)]) -> Self {
        let spec = StandbySpec {
            namespaces: vec![NAMESPACE.into()],
            prune: true,
            claims: Claims::Empty,
            interval_seconds: 60,
            ..StandbySpec::default()
        };
        let mut source = Cluster::default();
        for (kind, name) in objects {
            source.put(manifest(kind, name, 1));
        }
        Self {
            standby: Standby::new("shop", spec),
            source,
            destination: Cluster::default(),
            replies: BTreeMap::new(),
            overrides: vec![Override { path: "/spec/replicas".into(), value: json!(0).into() }],
            unlisted: None,
            asked: Vec::new(),
            now: Timestamp(1000),
            namespace_uid: "first",
            options: ActivateOptions::default(),
            kept_whole: HashSet::new(),
        }
    }

    /// As [`Self::with`], after one sync whose writes are forgotten.
    pub fn synced(objects: &[(&str, &str)]) -> Self {
        let mut world = Self::with(objects);
        world.sync_writes();
        world
    }

    pub fn status(&self) -> &StandbyStatus {
        self.standby.status.as_ref().unwrap()
    }

    pub fn reply(&self, kind: &str) -> Reply {
        self.replies.get(kind).copied().unwrap_or(match kind {
            "Deployment" | "StatefulSet" => Reply::Suspend,
            "DaemonSet" | "Database" | "Job" | "Rollout" => Reply::Stash,
            "ControllerRevision" | "Pod" | "ReplicaSet" => Reply::Skip,
            _ => Reply::Copy,
        })
    }

    pub fn stored(&self) -> StoredInventory {
        let found: Option<ConfigMap> = self.destination.read("ConfigMap", INVENTORY);
        let names = found.as_ref().map(StoredInventory::part_names).unwrap_or_default();
        let read = |name: &String| self.destination.read("ConfigMap", name);
        let parts: Vec<_> = names.iter().filter_map(read).collect();
        StoredInventory::parse("trimtab-system", "shop", found, &parts).unwrap()
    }

    pub fn abridger(&self) -> Abridger<'_> {
        Abridger { standby: &self.standby, source_id: "source" }
    }

    pub fn collect(&self) -> Collection {
        self.collect_from(&self.source)
    }

    fn collect_from(&self, cluster: &Cluster) -> Collection {
        let mut collection = Collection::default();
        for (kind, name) in cluster.objects.keys() {
            if self.unlisted != Some(kind.as_str()) {
                let Some(collected) = collected(cluster, kind, name) else { continue };
                let is_whole = self.kept_whole.contains(&collected.identity);
                let kept = if is_whole { collected } else { self.abridger().abridge(collected) };
                collection.objects.push(kept);
            }
        }
        let namespace = json!({"metadata": {"name": NAMESPACE, "uid": self.namespace_uid}});
        collection.add_namespace(NAMESPACE, serde_json::from_value(namespace).unwrap());
        if let Some(kind) = self.unlisted {
            let resource = resource(str_or_empty(&manifest(kind, "any", 1)["apiVersion"]), kind);
            let cause = Cause::new(Reason::Forbidden, "cannot list");
            collection.gaps.push(Gap::of_kind(&resource, NAMESPACE, cause));
        }
        collection
    }

    pub fn place(&mut self, collection: &Collection) -> Placements {
        let mut placer = Placer::new(&self.standby, collection);
        let (mut asked, mut was_always_asked) = (Vec::new(), true);
        while let Some((question, request)) = placer.next_question() {
            let reply = self.reply(&request.object.kind);
            let placement = match reply {
                Reply::Copy => Ok(Placement::Copy),
                Reply::Suspend => Ok(Placement::Suspend(self.overrides.clone())),
                Reply::Stash => Ok(Placement::Stash),
                Reply::Skip => Ok(Placement::Skip),
                Reply::Fault => Err(Cause::new(Reason::Trap, "it panicked")),
                Reply::NotAsked => Err(Cause::new(Reason::PolicyNotLoaded, "no plugin")),
            };
            let answer = placement.and_then(|placement| {
                Checked::new(&request, Answer { placement, ..Answer::default() })
                    .map_err(|violation| Cause::new(Reason::AnswerRejected, violation.detail))
            });
            placer.record_answer(question, answer.as_ref());
            was_always_asked &= reply != Reply::NotAsked;
            asked.push(request);
        }
        let dispositions = placer.finish();
        self.asked = asked;
        Placements { dispositions, decided_by: None, was_always_asked }
    }

    /// One sync, a minute after the last.
    pub fn sync(&mut self) -> Result<(), Stopped> {
        self.now.0 += 60;
        let (mut stored, mut collection) = (self.stored(), self.collect());
        assert_eq!(stored.inventory().state, StandbyState::Dormant);
        let recorded = loss::review(&self.standby, stored.inventory(), &mut collection, self.now);
        let placements = self.place(&collection);
        let whole = abridged::to_keep_whole(&collection, &placements.dispositions, &recorded);
        self.kept_whole = whole.iter().map(|it| it.identity.clone()).collect();
        if whole.iter().any(|it| it.is_abridged()) {
            return self.sync();
        }
        let (mut plan, wanted) =
            SyncPlan::new(&self.standby, "source", recorded, &collection, placements);
        let would_adopt = |one: &Wanted| plan.would_adopt(one, &self.slot(&one.entry.stand_in()));
        if self.standby.spec.adopt && (!stored.exists() || wanted.iter().any(would_adopt)) {
            let there = self.collect_from(&self.destination);
            plan.allow(adopt::check(&self.standby.spec, &wanted, &there, &[])?);
        }

        self.save(&mut stored, plan.inventory())?;
        for one in wanted.iter().filter(|one| one.has_stand_in()) {
            if let Err(cause) = self.write(&mut stored, &mut plan, one) {
                plan.record_copy_failure(one, &cause);
                plan.findings.note(&one.entry.identity, &cause);
            } else if let Err(cause) = plan.plan_dry_run(one, self.slot(&one.entry.address())) {
                plan.findings.note(&one.entry.identity, &cause);
            }
        }
        self.clear_away(&mut plan)?;
        self.save(&mut stored, plan.inventory())?;
        self.discard_old_parts(&stored)?;

        let report = plan.finish(self.now);
        let mut last_complete = self.standby.status.clone().unwrap_or_default().last_complete_sync;
        if report.is_complete {
            last_complete = Some(time::time(self.now));
        }
        self.standby.status = Some(report.into_status(&self.standby, last_complete, self.now));
        Ok(())
    }

    /// Syncs, and returns the summary of each write.
    pub fn sync_writes(&mut self) -> Vec<String> {
        self.destination.writes.clear();
        self.sync().unwrap();
        self.destination.take_summaries()
    }

    /// Runs the command that the status gives for confirming a loss, if it gives one.
    pub fn confirm_loss(&mut self) {
        let mut messages = self.status().failures.iter().map(|failure| &failure.message);
        if let Some(setting) = messages.find_map(|message| message.split_once("--overwrite ")) {
            let (key, value) = setting.1.split_once('=').unwrap();
            self.standby.metadata.annotations = Some([(key.into(), value.into())].into());
        }
    }

    pub fn save(
        &mut self,
        stored: &mut StoredInventory,
        inventory: Inventory,
    ) -> Result<(), Stopped> {
        let Some(save) = stored.plan_save(&inventory) else { return Ok(()) };
        for part in &save.new_parts {
            if self.destination.get("ConfigMap", &part.target.name).is_null() {
                self.destination.execute(part)?;
            }
        }
        let done = self.destination.execute(&save.commit)?;
        stored.record_save(inventory, save, done);
        Ok(())
    }

    pub fn part_names(&self) -> Vec<String> {
        let names = self.destination.objects.keys().map(|(_, name)| name);
        names.filter(|name| name.starts_with("trimtab-part-")).cloned().collect()
    }

    pub fn discard_old_parts(&mut self, stored: &StoredInventory) -> Result<(), Stopped> {
        for name in self.part_names() {
            let part: ConfigMap = self.destination.read("ConfigMap", &name).unwrap();
            if let Some(effect) = stored.plan_discard(part.metadata) {
                self.destination.execute(&effect)?;
            }
        }
        Ok(())
    }

    fn clear_away(&mut self, plan: &mut SyncPlan) -> Result<(), Stopped> {
        for entry in plan.may_have_run() {
            plan.record_left_running(&entry, Ok(self.slot(&entry.address())));
        }
        for entry in plan.start_pruning() {
            if let Some(effect) = plan.plan_prune(&entry, Ok(self.slot(&entry.stand_in())))? {
                self.destination.execute(&effect)?;
            }
            plan.forget(&entry);
        }
        for stash in plan.start_forgetting() {
            if let Some(effect) = plan.plan_retire(self.slot(&stash.stand_in())) {
                self.destination.execute(&effect)?;
            }
            plan.forget(&stash);
        }
        Ok(())
    }

    pub fn slot(&self, Address { api_version, kind, name, .. }: &Address) -> Slot {
        let occupant = self.destination.read::<DynamicObject>(kind, name).map(Into::into);
        Slot { target: target(api_version, kind, name), occupant }
    }

    fn write(
        &mut self,
        stored: &mut StoredInventory,
        plan: &mut SyncPlan,
        wanted: &Wanted,
    ) -> Result<(), Cause> {
        let (slot, record) =
            (self.slot(&wanted.entry.stand_in()), replacement::address(&wanted.entry));
        let cut_off = |error: Stopped| Cause::new(Reason::ApiError, error.to_string());
        let (restored, Identity { kind, name, .. }) = (&mut None, &wanted.entry.identity);
        let mut wanted = wanted;
        if wanted.is_abridged() && plan.needs_copy(wanted, &slot)? {
            let now = collected(&self.source, kind, name);
            wanted = restored.insert(self.abridger().restore(wanted, now)?);
        }
        let effect = plan.plan_copy(wanted, slot.clone())?;
        let written = match effect.map(|effect| self.destination.execute(&effect)) {
            None => None,
            Some(Ok(done)) => done.written,
            Some(Err(error)) if wanted.is_blocked_by_immutability(&error) => {
                let steps = plan.plan_recreation(wanted, slot, self.slot(&record))?;
                self.destination.execute(&steps.record).map_err(|it| cut_off(it.into()))?;
                plan.record_replacement(wanted, &steps);
                self.save(stored, plan.inventory()).map_err(cut_off)?;
                self.destination.execute(&steps.delete).map_err(|it| cut_off(it.into()))?;
                self.destination.execute(&steps.create).map_err(|it| cut_off(it.into()))?.written
            }
            Some(Err(error)) => return Err(plan.record_refusal(wanted, &error)),
        };
        plan.record_copy(wanted, written.as_ref());
        if plan.has_replacement(&wanted.entry) {
            if let Some(effect) = plan.plan_discard_replacement(self.slot(&record), None) {
                self.destination.execute(&effect).map_err(|it| cut_off(it.into()))?;
            }
            plan.record_replacement_discarded(&wanted.entry);
        }
        Ok(())
    }
}
