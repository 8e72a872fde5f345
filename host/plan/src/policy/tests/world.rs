//! One policy, its plugin file and its subjects, with a host that calls the plan as the real one does.
//!
//! Plugins are not run. The byte in the file says how each behaves.

use std::collections::BTreeMap;

use serde_json::json;
use trimtab_api::{
    Reason, find_condition,
    policy::{Candidate, LoadedRevision, PolicySpec, PolicyStatus, RevisionSpec},
};
use trimtab_decision::{Fault, FaultReason, Timestamp};

use crate::{
    Cause,
    policy::{
        candidate::CandidateSlot,
        gate::{self, FaultedReplay},
        probation::{self, ReplayedFaults},
        status,
        swap::{ActiveSlot, ObservedRevision, Retention},
        trial::TrialsBegun,
    },
    time,
};

/// A plugin, as one byte. It faults on the request `n`, from 0 to 2, if its bit `n` is set.
pub type Plugin = u8;
/// A plugin that does not compile.
pub const BROKEN: Plugin = 8;

pub fn faults_on(plugin: Plugin, request: u8) -> bool {
    plugin & (1 << request) != 0
}

/// A plugin with the number in its settings.
pub type Revision = (Plugin, u64);

/// What users and subjects do.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Write(Plugin),
    RemoveFile,
    Settings(u64),
    SkipGate(bool),
    Candidate(i32),
    /// A subject asks for a decision.
    Ask {
        subject: u8,
        request: u8,
    },
    Restart,
    Wait(i64),
}

/// A change of the revision that serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Swap {
    Admitted(Revision),
    RolledBack(Revision),
}

/// What a host loses when it restarts.
#[derive(Default)]
struct Host {
    slot: ActiveSlot,
    /// The latest request of each subject.
    requests: BTreeMap<u8, u8>,
    /// The request that the gate last tried for the awaited subject.
    objected_to: Option<u8>,
    /// How often the serving revision has faulted on each subject, and the latest such request.
    faults: BTreeMap<u8, (u32, u8)>,
}

#[derive(Default)]
pub struct World {
    pub status: PolicyStatus,
    /// How many statuses and Events have been written.
    pub writes: usize,
    spec: PolicySpec,
    file: Option<Plugin>,
    now: i64,
    host: Host,
    swaps: Vec<Swap>,
}

impl World {
    /// A policy whose file does not exist yet.
    pub fn new() -> Self {
        let mut world = Self::default();
        world.spec.revision.plugin = "file:p.wasm".into();
        world.apply(Event::Settings(0));
        world
    }

    pub fn after(events: &[Event]) -> Self {
        let mut world = Self::new();
        for event in events {
            world.apply(*event);
        }
        world
    }

    pub fn serving(&self) -> Option<Revision> {
        self.host.slot.serving().map(revision_of)
    }

    /// The reason of the policy's Ready condition.
    pub fn reason(&self) -> &str {
        &find_condition(&self.status.conditions, "Ready").unwrap().reason
    }

    /// Lets the event happen and the host come to rest, and returns the swaps that followed.
    pub fn apply(&mut self, event: Event) -> Vec<Swap> {
        match event {
            Event::Write(plugin) => self.file = Some(plugin),
            Event::RemoveFile => self.file = None,
            Event::Settings(number) => {
                self.spec.revision.settings.insert("number".into(), json!(number));
            }
            Event::SkipGate(skips) => self.spec.skip_gate = skips,
            Event::Candidate(percent) => {
                self.spec.candidate = Some(Candidate { percent, ..Candidate::default() });
            }
            Event::Ask { subject, request } => self.ask(subject, request),
            Event::Restart => {
                self.host = Host { slot: ActiveSlot::from_status(&self.status), ..Host::default() };
            }
            Event::Wait(seconds) => self.now += seconds,
        }
        self.check_probation();
        self.reconcile();
        std::mem::take(&mut self.swaps)
    }

    fn ask(&mut self, subject: u8, request: u8) {
        let Some((plugin, _)) = self.serving() else { return };
        self.host.requests.insert(subject, request);
        if faults_on(plugin, request) {
            let (count, latest) = self.host.faults.entry(subject).or_default();
            (*count, *latest) = (*count + 1, request);
        }
    }

    fn reconcile(&mut self) {
        let now = Timestamp(self.now);
        if let Some(plugin) = self.file
            && self.host.slot.restores_first(&self.spec.revision, &plugin.to_string())
            && let Some(record) = self.host.slot.to_restore().cloned()
        {
            self.host.slot.restore(&self.spec, &record, now);
        }
        if let Err(refusal) = self.load_spec() {
            if let Some(record) = self.host.slot.to_restore().cloned() {
                self.host.slot.restore(&self.spec, &record, now);
            }
            self.host.slot.refuse(refusal, None);
        }
        let slot = &mut self.host.slot;
        slot.tried = Some(1);
        if slot.serving().is_some() {
            slot.retention = Some(Retention::CopyKept);
        }
        let observed = status::ObservedPolicy {
            stored: &self.status,
            active: slot,
            unreadable_reference: None,
            candidate: &CandidateSlot::default(),
            comparison: None,
            trials_begun: TrialsBegun::default(),
            ranking: Default::default(),
        };
        let plan = status::plan(&observed, now);
        self.writes += usize::from(plan.status != self.status) + usize::from(plan.event.is_some());
        self.status = plan.status;
    }

    fn load_spec(&mut self) -> Result<(), Cause> {
        let (serving, host, spec) = (self.serving(), &mut self.host, &self.spec);
        let awaited = host.slot.awaited_subject();
        let latest = awaited.and_then(|subject| host.requests.get(&subject.parse::<u8>().unwrap()));
        let has_new_request = latest.is_some() && latest != host.objected_to.as_ref();
        host.objected_to = latest.copied().or(host.objected_to);
        let digest = self.file.map(|plugin| plugin.to_string());
        let missing = Cause::new(Reason::PluginUnavailable, "no such file");
        let digest = digest.as_deref().ok_or(&missing);
        let safeguards = host.slot.plan(ObservedRevision {
            spec,
            digest,
            has_new_request,
            is_suspect: false,
        })?;

        let loaded = record(&spec.revision, digest.unwrap());
        let (plugin, _) = revision_of(&loaded);
        if plugin == BROKEN {
            return Err(Cause::new(Reason::InvalidPlugin, "truncated"));
        }
        for (subject, request) in &host.requests {
            if !safeguards.runs_gate || !faults_on(plugin, *request) {
                continue;
            }
            let active_faults = faults_on(serving.unwrap().0, *request);
            let (subject, fault) = (subject.to_string(), fault());
            let replay = FaultedReplay { subject, fault, is_subject_gone: false, active_faults };
            if let Some(objection) = gate::judge(&spec.revision.plugin, replay) {
                host.slot.reject(spec, &loaded.digest, &objection);
                host.objected_to = Some(*request);
                return Err(objection.cause);
            }
        }
        let before = self.status.active.as_ref().map(revision_of);
        host.slot.admit(spec, &loaded, Timestamp(self.now));
        if serving.or(before) != Some(revision_of(&loaded)) {
            host.faults.clear();
            self.swaps.push(Swap::Admitted(revision_of(&loaded)));
        }
        Ok(())
    }

    fn check_probation(&mut self) {
        let (host, now) = (&mut self.host, Timestamp(self.now));
        let (Some(active), Some(previous)) = (host.slot.serving(), host.slot.previous().cloned())
        else {
            return;
        };
        let counts = host.faults.values().map(|(count, _)| *count);
        if !probation::is_running(&self.spec, active, now) || !probation::could_fail(counts) {
            return;
        }
        let replay = |&(count, request): &(u32, u8)| ReplayedFaults {
            count,
            previous_answers: !faults_on(revision_of(&previous).0, request),
        };
        let replayed: Vec<_> = host.faults.values().map(replay).collect();
        if let Some(count) = probation::judge(&replayed) {
            let cause = probation::cause(active, count, "a subject", Some(&fault()));
            host.slot.roll_back(&self.spec, &previous, cause, now);
            host.faults.clear();
            self.swaps.push(Swap::RolledBack(revision_of(&previous)));
        }
    }
}

pub fn fault() -> Fault {
    Fault::new(FaultReason::Trap, "unreachable")
}

pub fn record(spec: &RevisionSpec, digest: &str) -> LoadedRevision {
    let since = time::time(Timestamp(0));
    LoadedRevision { spec: spec.clone(), digest: digest.into(), manifest: None, since }
}

fn revision_of(record: &LoadedRevision) -> Revision {
    (record.digest.parse().unwrap(), record.spec.settings["number"].as_u64().unwrap())
}
