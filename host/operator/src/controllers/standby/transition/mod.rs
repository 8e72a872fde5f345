//! Activating and deactivating, with nothing but the standby cluster.
//!
//! Each step reads one object, has [`trimtab_plan::standby::transition`] plan it, and executes that.

mod activate;
mod deactivate;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, Client, api::ListParams};
use trimtab_api::Reason;
use trimtab_plan::{
    Cause, Effect,
    effect::EffectError,
    standby::{
        inventory::{Entry, Identity, Inventory, StandbyState},
        transition::{
            self, Presence, Step, TransitionError, TransitionOutcome, UnstashedUids, claims,
        },
    },
};
use trimtab_runtime::{
    discovery,
    error::{describe, failure},
    executor, parsed,
};

use super::{log_warning, observe};

/// How often a write is tried that loses a race, as with a controller's status update.
const TRIES: usize = 8;

/// Why one object, or the whole transition, was refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl From<TransitionError> for Refusal {
    fn from(error: TransitionError) -> Self {
        Self(error.to_string())
    }
}

impl From<EffectError> for Refusal {
    fn from(error: EffectError) -> Self {
        Self(error.to_string())
    }
}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        Self(cause.message)
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        Self(describe(&error))
    }
}

/// One run of `trimtab standby activate` or `deactivate`.
pub struct Transition<'a> {
    /// A client of the standby cluster.
    pub client: Client,
    /// The host's namespace, which holds the inventory.
    pub namespace: &'a str,
    /// The name of the Standby.
    pub standby: &'a str,
    pub dry_run: bool,
    /// It is told of each object as that is dealt with.
    pub report: &'a mut dyn FnMut(&str, TransitionOutcome),
}

impl Transition<'_> {
    fn tell(&mut self, identity: &Identity, result: Result<TransitionOutcome, Refusal>) {
        let outcome = result.unwrap_or_else(|refusal| TransitionOutcome::Conflict(refusal.0));
        (self.report)(&identity.to_string(), outcome);
    }

    /// Sets the state, and returns the inventory that it was set on.
    async fn mark(
        &self,
        state: StandbyState,
        unstashed: &UnstashedUids,
    ) -> Result<Inventory, Refusal> {
        self.execute_with_retries(async || {
            let stored = observe::inventory(&self.client, self.namespace, self.standby).await?;
            let step = transition::mark(&stored, self.standby, state, unstashed)?;
            let marked = &step.outcome;
            if claims::must_check(marked, unstashed) {
                claims::check(marked, &self.observe_claims(marked).await?)?;
            }
            Ok(step)
        })
        .await
    }

    async fn observe_claims(
        &self,
        inventory: &Inventory,
    ) -> Result<Vec<PersistentVolumeClaim>, Cause> {
        let mut found = Vec::new();
        for namespace in claims::namespaces(inventory) {
            let api = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), namespace);
            let listed = parsed::list_with_remains(&api, &ListParams::default()).await;
            found.extend(listed.map_err(|error| failure("list claims", &error))?);
        }
        Ok(found)
    }

    /// Reads what the standby has under the name of the entry's object.
    async fn observe(&self, entry: &Entry) -> Result<Presence, Refusal> {
        let Identity { kind, namespace, name, .. } = &entry.identity;
        let served = match discovery::require_kind(&self.client, &entry.api_version, kind).await {
            Ok(served) => served,
            Err(cause) if cause.reason == Reason::NotServed => {
                return Ok(Presence::Unusable(TransitionError::NotServed(cause.message)));
            }
            Err(cause) => return Err(cause.into()),
        };
        let live = served.api(self.client.clone(), Some(namespace)).get_opt(name).await?;
        Ok(Presence::of(entry, self.standby, observe::target(&served, namespace, name), live))
    }

    /// Executes a step. If a write loses a race, `observe_and_plan` is asked for the step again.
    async fn execute_with_retries<T>(
        &self,
        mut observe_and_plan: impl AsyncFnMut() -> Result<Step<T>, Refusal>,
    ) -> Result<T, Refusal> {
        let mut tries = 1;
        loop {
            let step = observe_and_plan().await?;
            match self.execute(&step.effects).await {
                Ok(()) => return Ok(step.outcome),
                Err(error) if error.code() == Some(409) && tries < TRIES => tries += 1,
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Makes the writes in order, up to the first that fails. A dry run sends none.
    async fn execute(&self, effects: &[Effect]) -> Result<(), EffectError> {
        if self.dry_run {
            return Ok(());
        }
        for effect in effects {
            log_warning(&executor::execute_unconditionally(&self.client, effect).await?);
        }
        Ok(())
    }
}
