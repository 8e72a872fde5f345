//! Follows one StorageDriver: asks the plugin, has [`act`] carry out the answer, and reports.

mod act;
mod basis;
mod prune;

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Fate, ManagementState, Phase},
};
use trimtab_decision::{
    Timestamp,
    driver::{
        DriverStart, Registration, Verdict as Decided, self,
    },
};
use trimtab_plan::{
    Cause,
    health::{HealthConditions, ProgressTimers, WorkloadHealth},
    metadata,
};
use trimtab_policy::Subject;
use trimtab_runtime::{
    backoff::Cooldown,
    clock,
    controller::{ReconcileResult, Reconciler},
    error::{ReconcileError, failure},
    primary::Primary,
    watch::set::WatchSet,
};

use self::basis::Basis;
use super::{
    DriverContext, FINALIZER, facts,
    installer::{
        Kinds, self,
    },
    manifests::Manifest,
    state::State,
};

const HUNG_AFTER_SECONDS: i32 = 600;
/// While something is wrong or awaited that no watch would tell of.
const RETRY: Duration = Duration::from_secs(10);

type Parsed = Result<Arc<[Manifest]>, Cause>;

pub struct DriverReconciler {
    context: Arc<DriverContext>,
    primary: Primary<StorageDriver>,
    watches: WatchSet,
    kinds: Kinds,
    /// With the generation and the ConfigMaps' versions that they were read from.
    manifests: Option<(Vec<Option<String>>, Parsed)>,
    cooldown: Cooldown,
}

/// One reconcile's working copy.
struct Pass {
    driver: Arc<StorageDriver>,
    status: DriverStatus,
    wake_at: Option<Timestamp>,
    /// None unless the pass carries out a plugin's answer.
    basis: Option<Basis>,
}

impl Pass {
    async fn confirm_basis(&self, context: &DriverContext) -> Result<(), ReconcileError> {
        match &self.basis {
            Some(basis) => basis.confirm(context).await,
            None => Ok(()),
        }
    }

    /// The names that volumes may use. Manifests can register others than the object's own.
    fn registered_names(&self) -> Vec<String> {
        let registered =
            self.status.related_objects.iter().filter(|entry| entry.kind == "CSIDriver");
        registered.map(|entry| entry.object.name.clone()).chain([self.driver.name_any()]).collect()
    }
}

impl Reconciler for DriverReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.cooldown.wait().await;
        let (driver, status) = self.primary.get();
        let spec = &driver.spec;
        let is_deleted = driver.metadata.deletion_timestamp.is_some();
        let needs_finalizer = spec.when_deleted == Fate::Remove
            && spec.management_state != ManagementState::Unmanaged;
        if is_deleted
            && !(needs_finalizer && driver.finalizers().iter().any(|name| name == FINALIZER))
        {
            return self.primary.set_finalizer(&driver, FINALIZER, false).await.map(|_| None);
        }
        let mut pass = Pass {
            driver: self.primary.set_finalizer(&driver, FINALIZER, needs_finalizer).await?,
            status,
            wake_at: None,
            basis: None,
        };
        pass.status.blockers.clear();

        let removed = State::AtRest(
            Some(Phase::Removed),
            Cause::new(Reason::Removed, "the driver is not installed"),
        );
        let state = match spec.management_state {
            ManagementState::Unmanaged => Some(State::AtRest(
                None,
                Cause::new(Reason::Unmanaged, "the host leaves the driver alone"),
            )),
            ManagementState::Managed if !is_deleted => self.decide(&mut pass).await?,
            _ => Some(self.remove(&mut pass).await?.unwrap_or(removed)),
        };
        let Some(state) = state else { return Ok(Some(RETRY)) };
        let workloads = match state {
            State::AtRest(..) => None,
            _ => match self.judge_workloads(&mut pass).await {
                Some(workloads) => workloads,
                // What was done is recorded; the conditions wait for the watches.
                None => {
                    return self.primary.save(&pass.driver, pass.status).await.map(|_| Some(RETRY));
                }
            },
        };
        self.watches.drop_unused();

        state.show(&pass.driver, &mut pass.status, workloads);
        let saved = self.publish(&pass.driver, pass.status).await?;
        if is_deleted && matches!(state, State::AtRest(..)) {
            self.primary.set_finalizer(&saved, FINALIZER, false).await?;
        }
        let retry = matches!(state, State::Waiting(..) | State::Troubled(..)).then_some(RETRY);
        Ok(pass.wake_at.map(clock::until).into_iter().chain(retry).min())
    }

    async fn report(&mut self, cause: Cause) {
        let (driver, mut status) = self.primary.get();
        let unknown =
            (!status.related_objects.is_empty()).then(|| HealthConditions::unknown(&cause));
        State::Troubled(None, cause).show(&driver, &mut status, unknown);
        // If the status cannot be written either, the log has said it.
        let _ = self.publish(&driver, status).await;
    }
}

impl DriverReconciler {
    pub(super) fn new(
        context: Arc<DriverContext>,
        primary: Primary<StorageDriver>,
        watches: WatchSet,
    ) -> Self {
        Self {
            context,
            primary,
            watches,
            kinds: Kinds::new(),
            manifests: None,
            cooldown: Cooldown::default(),
        }
    }

    async fn publish(
        &mut self,
        read: &Arc<StorageDriver>,
        status: DriverStatus,
    ) -> Result<Arc<StorageDriver>, ReconcileError> {
        self.primary.publish(read, status, |status| &status.conditions).await
    }

    /// None until every watch has answered.
    async fn decide(&mut self, pass: &mut Pass) -> Result<Option<State>, ReconcileError> {
        let (context, driver) = (self.context.clone(), pass.driver.clone());
        let (spec, name) = (&driver.spec, driver.name_any());
        context.usage.started().await;
        let versions = basis::watched_versions(&context, &driver);
        let registrations =
            self.watches.watch(&self.watches.home(), "storage.k8s.io/v1", "CSIDriver", None);
        let Some((registrations, config_maps)) =
            registrations.store().snapshot().zip(context.config_maps.store().snapshot())
        else {
            return Ok(None);
        };
        let overrides =
            config_maps?.into_iter().find(|found| found.name_any() == facts::CONFIG_MAP);
        let Some(facts) = context.facts.read(overrides.as_deref()) else { return Ok(None) };
        let facts = match facts {
            Ok(facts) => facts,
            Err(cause) => return Ok(Some(State::Troubled(None, cause))),
        };

        let is_recorded = |uid| {
            pass.status.related_objects.iter().any(|entry| entry.uid == uid && !entry.foreign)
        };
        let registration = match registrations?.iter().find(|found| found.name_any() == name) {
            None => Registration::Absent,
            Some(found)
                if spec.adopt
                    || installer::is_installed_by_us(found)
                    || is_recorded(found.uid()) =>
            {
                Registration::Ours
            }
            Some(_) => Registration::Foreign,
        };
        let version = context
            .client
            .apiserver_version()
            .await
            .map_err(|error| failure("read the Kubernetes version", &error))?;
        let request = driver::Request {
            context: Default::default(),
            driver: driver::Driver {
                meta: metadata::meta(&driver.metadata),
                platforms: spec.platforms.clone(),
                required_gate: spec.required_gate.clone(),
                skip_when: spec.skip_when.clone().into_iter().collect(),
            },
            cluster: driver::Cluster {
                kubernetes_version: version.git_version,
                ..facts.cluster.clone()
            },
            registration,
            installed: !pass.status.related_objects.is_empty(),
            in_use: context
                .usage
                .users_of(&pass.registered_names())
                .is_none_or(|users| !users.is_empty()),
        };
        let installed = request.installed;
        let subject = Subject::of(&*driver);
        let evaluation = context.policies.decide::<DriverStart>(subject, request).await;
        pass.status.decided_by = evaluation.by.clone();
        let answer = match &evaluation.answer {
            Ok(answer) => answer,
            Err(hold) => {
                let phase = (registration == Registration::Foreign
                    && hold.reason == Reason::AnswerRejected)
                    .then_some(Phase::Conflict);
                return Ok(Some(State::Troubled(phase, hold.clone())));
            }
        };

        pass.wake_at = answer.why.recheck_at;
        let why =
            Cause::from_plugin(&answer.why, Reason::from(format!("{:?}", answer.verdict).as_str()));
        let removes =
            answer.verdict == Decided::Skip && installed && spec.when_skipped == Fate::Remove;
        let verdict = answer.verdict;
        pass.basis = Some(Basis { evaluation, config_maps: versions });
        let skipped = |addition: &str| {
            State::AtRest(
                Some(Phase::Skipped),
                Cause::new(why.reason.clone(), format!("{}{addition}", why.message)),
            )
        };
        Ok(Some(match (verdict, facts.doubt_for(spec.required_gate.as_deref())) {
            (Decided::Run, _) => self.install(pass).await?,
            (Decided::Hold, _) => State::Waiting(None, why),
            (Decided::Conflict, _) => State::Troubled(Some(Phase::Conflict), why),
            (Decided::Skip, Some(doubt)) if removes => {
                skipped(&format!("; nothing is removed while {doubt}"))
            }
            (Decided::Skip, None) if removes => self.remove(pass).await?.unwrap_or(skipped("")),
            (Decided::Skip, _) => {
                skipped(if installed { "; what is installed is retained" } else { "" })
            }
        }))
    }

    /// The outer None until the watches can tell; the inner if nothing is installed.
    async fn judge_workloads(&mut self, pass: &mut Pass) -> Option<Option<HealthConditions>> {
        let timers = pass.status.timers.clone();
        let mut stopwatch = ProgressTimers::new(&timers, clock::now(), HUNG_AFTER_SECONDS);
        let (mut verdicts, mut can_tell) = (Vec::new(), true);
        for entry in &pass.status.related_objects {
            if !WorkloadHealth::is_kind(&entry.api_version, &entry.kind) {
                continue;
            }
            let namespace = Some(entry.object.namespace.as_str());
            let seen = match self.watches.connect(entry.object.kubeconfig_secret.as_deref()).await {
                Ok(connection) => {
                    let [objects, pods] =
                        [(entry.api_version.as_str(), entry.kind.as_str()), ("v1", "Pod")].map(
                            |(api_version, kind)| {
                                self.watches
                                    .watch(&connection, api_version, kind, namespace)
                                    .store()
                                    .current()
                            },
                        );
                    objects.zip(pods)
                }
                Err(cause) => Some((Err(cause), Ok(Vec::new()))),
            };
            let verdict = match seen {
                None => {
                    can_tell = false;
                    continue;
                }
                Some((Err(cause), _)) => HealthConditions::unknown(&cause),
                Some((Ok(objects), pods)) => {
                    match objects.iter().find(|object| object.name_any() == entry.object.name) {
                        Some(object) => WorkloadHealth::new(&entry.kind, object)
                            .judge(pods.iter().flatten().map(Arc::as_ref), &mut stopwatch),
                        None => HealthConditions::healthy().with(
                            "Available",
                            false.into(),
                            "NotFound",
                            "it does not exist yet",
                        ),
                    }
                }
            };
            verdicts.push((installer::in_words(entry), verdict));
        }
        let (timers, runs_out) = stopwatch.stop();
        if can_tell {
            (pass.status.timers, pass.wake_at) =
                (timers, pass.wake_at.into_iter().chain(runs_out).min());
        }
        can_tell.then(|| {
            (!pass.status.related_objects.is_empty()).then(|| HealthConditions::worst_of(verdicts))
        })
    }
}
