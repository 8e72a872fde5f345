//! Installing a driver's manifests stage by stage, with the inventory kept true at each step.

use std::{collections::BTreeSet, sync::Arc};

use kube_core::ResourceExt;
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Installed, Phase},
    rollup::RelatedObject,
};

use super::{
    RETRY,
    apply::{ApplyInputs, ObjectProgress, ServedKind, WantedObject},
    entry::{self, LiveObject},
    manifests::{Manifest, Stage},
    prune::DriverPruning,
    status::DriverState,
};
use crate::{
    Cause,
    accounts::{self, Account},
    hash, inventory,
};

/// The state of a driver whose manifests cannot be read.
pub fn unreadable_manifests(status: &DriverStatus, cause: Cause) -> DriverState {
    DriverState::Degraded(Some(phase_while_applying(status)), cause)
}

/// The CSIDrivers to read from the API server before a first install. The watch may be behind, and
/// nothing at all may be written beside another installer's driver.
pub fn csi_drivers_to_check(
    driver: &StorageDriver,
    status: &DriverStatus,
    manifests: &[Manifest],
) -> BTreeSet<String> {
    if driver.spec.adopt || !status.related_objects.is_empty() {
        return BTreeSet::new();
    }
    let registered = manifests
        .iter()
        .filter(|manifest| manifest.secret.is_none() && manifest.stage() == Stage::Registration);
    let mut names: BTreeSet<_> = registered.map(|manifest| manifest.name().into()).collect();
    if status.self_registered.is_some() {
        names.remove(&driver.name_any());
    } else {
        names.insert(driver.name_any());
    }
    names
}

/// The state of a driver if one of its [`csi_drivers_to_check`] lacks the host's mark.
pub fn conflict_with(csi_driver: &str) -> DriverState {
    let message = format!("the CSIDriver {csi_driver} belongs to another installer");
    DriverState::Degraded(Some(Phase::Conflict), Cause::new(Reason::ForeignDriver, message))
}

/// The workloads in the inventory that have left the manifests.
pub fn old_workloads<'a>(status: &'a DriverStatus, manifests: &[Manifest]) -> Vec<&'a Installed> {
    let entries = status.related_objects.iter();
    entries.filter(|entry| entry::is_workload(entry) && has_left(entry, manifests)).collect()
}

/// `old` has those of the [`old_workloads`] that still exist.
pub fn apply_inputs<'a>(
    driver: &'a StorageDriver,
    all_drivers: &'a [Arc<StorageDriver>],
    status: &DriverStatus,
    manifests: &[Manifest],
    old: &[LiveObject],
) -> ApplyInputs<'a> {
    let mut old_accounts = Vec::new();
    for entry in &status.related_objects {
        if accounts::is_account(&entry.object) && has_left(entry, manifests) {
            old_accounts.push(Account::listed_as(&entry.object));
        } else if let Some(workload) = old.iter().find(|live| live.entry == *entry) {
            old_accounts.push(workload.account());
        }
    }
    let labels: Vec<_> = old_workloads(status, manifests).into_iter().map(entry::label).collect();
    let retry = driver.annotations().get(RETRY).map_or("", String::as_str);
    ApplyInputs {
        driver,
        all_drivers,
        replaced_workloads: labels.join(","),
        old_accounts,
        self_registered: status.self_registered.clone(),
        manifests_digest: digest_of(manifests.iter()),
        hooks_digest: digest_of(manifests.iter().filter(|manifest| manifest.hook.is_some())),
        retry_digest: hash::short(retry, 8),
    }
}

fn digest_of<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> String {
    hash::short(&manifests.map(|manifest| manifest.digest.as_str()).collect::<String>(), 16)
}

fn has_left(entry: &Installed, manifests: &[Manifest]) -> bool {
    !manifests.iter().any(|manifest| manifest.describes(entry))
}

/// A driver that has run once stays Running while it is updated.
fn phase_while_applying(status: &DriverStatus) -> Phase {
    if status.phase == Some(Phase::Running) { Phase::Running } else { Phase::Installing }
}

/// The manifests of one [`Stage`] in one cluster.
#[derive(Clone, Copy, Debug)]
pub struct StageManifests<'a> {
    /// The kubeconfig Secret of the management cluster, or None for the host's own cluster.
    pub cluster: Option<&'a str>,
    pub manifests: &'a [Manifest],
}

/// One pass's way through the manifests.
///
/// For each [`next_stage`](Self::next_stage), look up its kinds and call
/// [`begin_stage`](Self::begin_stage). Then apply the objects that are pending, and call
/// [`end_stage`](Self::end_stage).
#[derive(Debug)]
pub struct Installation<'a> {
    inputs: &'a ApplyInputs<'a>,
    manifests: &'a [Manifest],
    remaining: &'a [Manifest],
    status: DriverStatus,
    phase: Phase,
    /// The entries of the stages that have ended.
    staying: Vec<Installed>,
    /// The first thing that kept a manifest from being applied.
    problem: Option<DriverState>,
    /// The clusters whose later stages have to wait for another pass.
    blocked: BTreeSet<Option<&'a str>>,
    /// The clusters in which a hook has yet to succeed. There the later stages only repair drift.
    behind_a_hook: BTreeSet<Option<&'a str>>,
}

/// The objects of one stage, which are in the inventory of [`Installation::status`] by now.
#[derive(Debug)]
pub struct StagePlan<'a> {
    pub objects: Vec<WantedObject<'a>>,
    /// Whether the status has to be saved before any of them is written, so that a host which is
    /// killed in between loses track of nothing.
    pub must_save_first: bool,
}

/// What follows the last stage.
#[derive(Debug)]
pub enum InstallationEnd<'a> {
    /// Every manifest is applied, so what has left them may go.
    Complete(DriverPruning<'a>),
    /// Nothing is pruned, because the old objects may be all that works.
    Incomplete(DriverStatus, DriverState),
}

impl<'a> Installation<'a> {
    /// `manifests` must be in the order that [`super::manifests::read`] gives them.
    pub fn new(
        inputs: &'a ApplyInputs<'a>,
        manifests: &'a [Manifest],
        status: DriverStatus,
    ) -> Self {
        Self {
            inputs,
            manifests,
            remaining: manifests,
            phase: phase_while_applying(&status),
            status,
            staying: Vec::new(),
            problem: None,
            blocked: BTreeSet::new(),
            behind_a_hook: BTreeSet::new(),
        }
    }

    pub fn status(&self) -> &DriverStatus {
        &self.status
    }

    /// The next stage whose cluster is not blocked by an earlier one.
    pub fn next_stage(&mut self) -> Option<StageManifests<'a>> {
        loop {
            // Each hook has to end before the next begins.
            let is_same_stage = |a: &Manifest, b: &Manifest| {
                a.secret == b.secret && a.stage() == b.stage() && a.hook.is_none()
            };
            let manifests = self.remaining.chunk_by(is_same_stage).next()?;
            self.remaining = &self.remaining[manifests.len()..];
            let first = manifests.first()?;
            let cluster = first.secret.as_deref();
            let is_too_early = first.stage() == Stage::PostHooks && self.problem.is_some();
            if !self.blocked.contains(&cluster) && !is_too_early {
                return Some(StageManifests { cluster, manifests });
            }
        }
    }

    /// Gives up on the stage's cluster for this pass. The other cluster goes on.
    pub fn block(&mut self, stage: StageManifests<'a>, cause: Cause) {
        self.note(DriverState::Degraded(Some(self.phase), cause));
        self.blocked.insert(stage.cluster);
    }

    /// Puts the stage's objects on record. `kinds` has an item for each manifest, and may end at the
    /// first error that is not `NotServed`.
    pub fn begin_stage(
        &mut self,
        stage: StageManifests<'a>,
        kinds: Vec<Result<ServedKind, Cause>>,
    ) -> StagePlan<'a> {
        let mut served = Vec::new();
        for (manifest, kind) in stage.manifests.iter().zip(kinds) {
            match kind {
                Ok(kind) => served.push((manifest, kind)),
                Err(cause) if cause.reason == Reason::NotServed => {
                    self.note_not_served(manifest, &cause);
                }
                Err(cause) => {
                    self.block(stage, cause);
                    break;
                }
            }
        }

        let wanted = served.iter().map(|(manifest, kind)| new_entry(manifest, kind));
        let entries = inventory::carry_over(&self.status.related_objects, wanted);
        let mut objects = Vec::new();
        for ((manifest, kind), entry) in served.iter().zip(entries) {
            let object = WantedObject::new(self.inputs, manifest, kind, entry);
            if !self.behind_a_hook.contains(&stage.cluster)
                || object.was_written_from_this_manifest()
            {
                objects.push(object);
            }
        }
        let entries = objects.iter().map(|object| object.entry.clone());
        inventory::record(&mut self.status.related_objects, entries);
        let must_save_first = objects.iter().any(|object| object.entry.uid.is_none());
        if must_save_first {
            self.status.phase = Some(self.phase);
        }
        StagePlan { objects, must_save_first }
    }

    /// Puts an entry on record that has changed since its stage began.
    pub fn record(&mut self, entry: &Installed) {
        inventory::record(&mut self.status.related_objects, [entry.clone()]);
    }

    /// Takes in what became of the stage's objects.
    pub fn end_stage(&mut self, stage: StagePlan<'a>) {
        let mut entries = Vec::new();
        for WantedObject { manifest, entry, progress, .. } in stage.objects {
            let blocks_later_stages = match progress {
                ObjectProgress::Applied => false,
                // No object is still pending here, and if one were, it must not count as applied.
                ObjectProgress::Pending => {
                    let cause = Cause::new(Reason::Installing, entry::describe(&entry));
                    self.note(DriverState::Waiting(Some(self.phase), cause));
                    true
                }
                ObjectProgress::Awaited(cause) => {
                    self.note(DriverState::Waiting(Some(self.phase), cause));
                    true
                }
                ObjectProgress::Failed(cause) => {
                    self.note(DriverState::Degraded(Some(self.phase), cause));
                    // A failed update stops nothing, but a later stage may need a missing object.
                    entry.uid.is_none() || manifest.hook.is_some()
                }
            };
            if blocks_later_stages && manifest.hook.is_some() {
                self.behind_a_hook.insert(manifest.secret.as_deref());
            } else if blocks_later_stages {
                self.blocked.insert(manifest.secret.as_deref());
            }
            entries.push(entry);
        }
        inventory::record(&mut self.status.related_objects, entries.iter().cloned());
        self.staying.extend(entries);
    }

    /// Call it once [`Self::next_stage`] has no more.
    pub fn finish(self) -> InstallationEnd<'a> {
        match self.problem {
            Some(state) => InstallationEnd::Incomplete(self.status, state),
            None => InstallationEnd::Complete(DriverPruning::new(
                self.inputs.driver,
                self.status,
                self.staying,
            )),
        }
    }

    fn note_not_served(&mut self, manifest: &Manifest, cause: &Cause) {
        let message = format!("{}: {}", manifest.origin, cause.message);
        let cause = Cause::new(Reason::KindNotServed, message);
        if self.manifests.iter().any(|crd| crd.defines(manifest)) {
            self.note(DriverState::Waiting(Some(self.phase), cause));
        } else if !manifest.optional {
            self.note(DriverState::Degraded(Some(self.phase), cause));
        }
    }

    fn note(&mut self, problem: DriverState) {
        self.problem.get_or_insert(problem);
    }
}

/// The entry of a manifest that is not on record yet.
pub fn new_entry(manifest: &Manifest, kind: &ServedKind) -> Installed {
    let namespace = if kind.is_namespaced { manifest.namespace() } else { "" };
    Installed {
        object: RelatedObject {
            group: manifest.group().into(),
            resource: kind.resource.plural.clone(),
            namespace: namespace.into(),
            name: manifest.name().into(),
            kubeconfig_secret: manifest.secret.clone(),
        },
        api_version: manifest.api_version().into(),
        kind: manifest.kind().into(),
        source: Some(manifest.source.clone()),
        ..Installed::default()
    }
}
