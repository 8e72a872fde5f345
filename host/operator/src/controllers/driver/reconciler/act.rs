//! Installing and removing, with the inventory kept true at each step.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::storage::v1::CSIDriver;
use kube::{Api, ResourceExt, api::ListParams};
use trimtab_api::{
    Reason,
    driver::{Installed, Phase},
};
use trimtab_plan::{Cause, conditions::Health, json::word};
use trimtab_runtime::{
    error::{ReconcileError, failure},
    events, parsed,
};

use super::{DriverReconciler, Parsed, Pass};
use crate::controllers::driver::{
    INSTALLED,
    installer::Installer,
    manifests::{
        Manifest, Stage, self,
    },
    removal, replacement,
    state::State,
};

const BLOCKERS_NAMED: usize = 20;

fn record(inventory: &mut Vec<Installed>, entry: &Installed) {
    match inventory.iter_mut().find(|old| old.object == entry.object) {
        Some(old) => *old = entry.clone(),
        None => inventory.push(entry.clone()),
    }
}

impl DriverReconciler {
    fn manifests(&mut self, pass: &Pass) -> Parsed {
        let (spec, namespace) = (&pass.driver.spec, &self.context.namespace);
        let sources = spec
            .manifests
            .iter()
            .chain(spec.control_plane.iter().flat_map(|hosted| &hosted.manifests));
        let found: Vec<_> = sources
            .filter_map(|source| {
                self.context.config_maps.store().get(namespace, &source.config_map).cloned()
            })
            .collect();
        let generation = pass.driver.metadata.generation.map(|generation| generation.to_string());
        let versions = found
            .iter()
            .map(|config_map| config_map.resource_version())
            .chain([generation])
            .collect();
        self.manifests.take_if(|(read_from, _)| *read_from != versions);
        let find = |name: &str| {
            found.iter().find(|config_map| config_map.name_any() == name).map(Arc::as_ref)
        };
        self.manifests
            .get_or_insert_with(|| (versions, manifests::read(spec, find).map(Arc::from)))
            .1
            .clone()
    }

    /// The watch may be behind, and nothing at all may be written over another installer's driver.
    async fn foreign_registration(
        &self,
        pass: &Pass,
        manifests: &[Manifest],
    ) -> Result<Option<String>, Cause> {
        if pass.driver.spec.adopt {
            return Ok(None);
        }
        let mut names = BTreeSet::from([pass.driver.name_any()]);
        for manifest in manifests {
            if manifest.secret.is_none() && manifest.stage() == Stage::Registration {
                names.insert(manifest.name().into());
            }
        }
        for name in names {
            let live =
                Api::<CSIDriver>::all(self.context.client.clone()).get_metadata_opt(&name).await;
            if live
                .map_err(|error| failure("read the CSIDriver", &error))?
                .is_some_and(|live| !live.annotations().contains_key(INSTALLED))
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    pub(super) async fn install(&mut self, pass: &mut Pass) -> Result<State, ReconcileError> {
        let phase = if pass.status.phase == Some(Phase::Running) {
            Phase::Running
        } else {
            Phase::Installing
        };
        let manifests = match self.manifests(pass) {
            Ok(manifests) => manifests,
            Err(cause) => return Ok(State::Troubled(Some(phase), cause)),
        };
        if pass.status.related_objects.is_empty()
            && let Some(name) = self.foreign_registration(pass, &manifests).await?
        {
            let cause = Cause::new(
                Reason::ForeignDriver,
                format!("the CSIDriver {name} belongs to another installer"),
            );
            return Ok(State::Troubled(Some(Phase::Conflict), cause));
        }

        let driver = pass.driver.clone();
        let others: Vec<_> = self.context.drivers.store().with_remains().cloned().collect();
        let mut left = pass.status.related_objects.clone();
        left.retain(|entry| !manifests.iter().any(|one| one.describes(entry)));
        let leaving = left.iter().filter(|entry| replacement::is_workload(entry));
        let leaving = Vec::from_iter(leaving.map(replacement::label)).join(",");
        let old_accounts = self.old_accounts(&left).await?;
        let mut is_confirmed = false;
        let mut installer = Installer {
            leaving: &leaving,
            old_accounts: &old_accounts,
            driver: &driver,
            others: &others,
            watches: &mut self.watches,
            kinds: &mut self.kinds,
            has_written: false,
        };
        let (mut staying, mut setback, mut blocked_cluster) = (Vec::new(), None, None);
        let stages: Vec<_> =
            manifests.chunk_by(|a, b| (&a.secret, a.stage()) == (&b.secret, b.stage())).collect();
        for stage in stages {
            let connection = stage.first().map(|manifest| &manifest.secret);
            if blocked_cluster == connection {
                continue;
            }
            let mut located = Vec::new();
            for manifest in stage {
                match installer.locate(manifest, &pass.status.related_objects).await {
                    Ok(found) => located.push(found),
                    Err(cause) if cause.reason == Reason::NotServed => {
                        // Its watch keeps looking, and wakes us when the kind is served.
                        let connection =
                            installer.watches.connect(manifest.secret.as_deref()).await?;
                        installer.watches.watch(
                            &connection,
                            manifest.api_version(),
                            manifest.kind(),
                            Some(manifest.namespace()),
                        );
                        let is_coming = manifests.iter().any(|crd| {
                            word(&crd.object["spec"]["names"]["kind"]) == manifest.kind()
                        });
                        let cause = Cause::new(
                            Reason::KindNotServed,
                            format!("{}: {}", manifest.origin, cause.message),
                        );
                        let state = if is_coming { State::Waiting } else { State::Troubled };
                        setback = setback
                            .or((!manifest.optional || is_coming)
                                .then(|| state(Some(phase), cause)));
                    }
                    Err(cause) => {
                        (setback, blocked_cluster) =
                            (setback.or(Some(State::Troubled(Some(phase), cause))), connection);
                        break;
                    }
                }
            }

            let current: Vec<_> =
                located.iter().map(|one| installer.skip_if_current(one)).collect();
            if !is_confirmed && current.contains(&None) {
                self.primary.confirm(&pass.driver).await?;
                pass.confirm_basis(&self.context).await?;
                is_confirmed = true;
            }

            // Recorded before it is applied, so that a host killed in between loses track of nothing.
            located.iter().for_each(|one| record(&mut pass.status.related_objects, &one.entry));
            if located.iter().any(|one| one.entry.uid.is_none()) {
                pass.status.phase = Some(phase);
                pass.driver = self.primary.save(&pass.driver, pass.status.clone()).await?;
            }
            for (mut one, current) in located.into_iter().zip(current) {
                let outcome = match current {
                    Some(is_usable) => Ok(is_usable),
                    None => installer.apply(&mut one).await,
                };
                let state = match outcome {
                    Ok(true) => None,
                    Ok(false) => Some(State::Waiting(
                        Some(phase),
                        Cause::new(
                            Reason::Installing,
                            format!(
                                "waiting for the CRD {} to be established",
                                one.manifest.name()
                            ),
                        ),
                    )),
                    Err(cause) => Some(State::Troubled(Some(phase), cause)),
                };
                // An update that fails holds nothing up, but what comes later may need a missing object.
                if state.as_ref().is_some_and(|state| {
                    one.entry.uid.is_none() || matches!(state, State::Waiting(..))
                }) {
                    blocked_cluster = connection;
                }
                setback = setback.or(state);
                record(&mut pass.status.related_objects, &one.entry);
                staying.push(one.entry);
            }
        }
        if installer.has_written {
            self.cooldown.start();
        }
        match setback {
            Some(state) => Ok(state),
            None => self.prune(pass, staying).await,
        }
    }

    /// None once nothing is left.
    pub(super) async fn remove(
        &mut self,
        pass: &mut Pass,
    ) -> Result<Option<State>, ReconcileError> {
        if pass.status.related_objects.is_empty() {
            return Ok(None);
        }
        if let Some(cause) = self.why_not_remove(pass).await {
            let state =
                if pass.status.blockers.is_empty() { State::Troubled } else { State::Waiting };
            return Ok(Some(state(Some(Phase::Removing), cause)));
        }
        pass.status.timers.clear();
        let failed = self.delete(pass, pass.status.related_objects.clone(), Vec::new()).await?;
        Ok(failed.map(|cause| State::Troubled(Some(Phase::Removing), cause)))
    }

    pub(super) async fn why_not_remove(&self, pass: &mut Pass) -> Option<Cause> {
        let mut users = match self
            .context
            .usage
            .blockers(&self.context.client, &pass.registered_names())
            .await
        {
            Ok(users) => users,
            Err(cause) => {
                return Some(Cause::new(
                    cause.reason,
                    format!("it is not removed until it is known to be unused: {}", cause.message),
                ));
            }
        };
        let more = users.split_off(users.len().min(BLOCKERS_NAMED)).len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let cause = (!users.is_empty()).then(|| {
            Cause::new(
                Reason::InUse,
                format!("it is not removed while it is used by {}{more}", users.join(", ")),
            )
        });
        pass.status.blockers = users;
        cause
    }

    /// Returns why some of `leaving` are still in the inventory, if they are.
    pub(super) async fn delete(
        &mut self,
        pass: &mut Pass,
        mut leaving: Vec<Installed>,
        staying: Vec<Installed>,
    ) -> Result<Option<Cause>, ReconcileError> {
        if leaving.is_empty() {
            pass.status.related_objects = staying;
            return Ok(None);
        }
        let context = self.context.clone();
        let _turn = context.deleting.lock().await;
        let all = parsed::list_with_remains(&self.primary.api, &ListParams::default())
            .await
            .map_err(|error| failure("list StorageDrivers", &error))?;
        let (ours, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|live| live.uid() == pass.driver.uid());
        if ours.first().map(ResourceExt::resource_version) != Some(pass.driver.resource_version()) {
            return Err(ReconcileError::Stale);
        }
        pass.confirm_basis(&context).await?;
        let mut warnings = Vec::new();
        let deleted =
            removal::delete(&mut leaving, &others, &mut self.watches, &mut warnings).await;
        // They mostly have one cause, and a removal would repeat it for every object.
        if let Some(warning) = warnings.first() {
            events::publish(&context.client, &*pass.driver, Health::Stalled, warning).await;
        }
        pass.status.related_objects = [staying, leaving].concat();
        pass.driver = self.primary.save(&pass.driver, pass.status.clone()).await?;
        Ok(deleted.err())
    }
}
