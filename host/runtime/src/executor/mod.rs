//! The only code that changes a cluster on a plan's behalf, so each rule for a write stands once.
//!
//! | Before | The executor | Where |
//! |---|---|---|
//! | any write | guards it against a stale read | `request.rs` |
//! | any write | passes the fence, which is part of every client | [`crate::fence`] |
//! | the first write, and the first delete | confirms what the plan rests on | [`Preconditions`] |
//! | a delete | checks the UID, refuses data kinds, and detaches claims | `delete.rs`, `cascade.rs` |
//! | an eviction | checks the UID | `evict.rs` |

mod cascade;
mod delete;
mod evict;
mod request;
#[cfg(test)]
mod tests;
pub mod write;

use kube::Client;
use trimtab_plan::{
    Cause,
    effect::{Change, Effect, EffectError, EffectResult},
};

use crate::{error::ReconcileError, watch::set::WatchSet};

/// What a plan rests on besides the objects that it writes: a policy, its references, a spec.
///
/// Watches of different kinds are not ordered, so a plan can be made before a watch has shown the
/// freeze that forbids it. These checks therefore ask the API server.
pub trait Preconditions: Send {
    /// Fails, mostly with [`ReconcileError::Stale`], unless all of it still stands.
    fn confirm(&mut self) -> impl Future<Output = Result<(), ReconcileError>> + Send;

    /// A cheaper check for what may change at any moment. It runs just before every write.
    fn before_each_write(&mut self) -> impl Future<Output = Result<(), ReconcileError>> + Send {
        async { Ok(()) }
    }
}

/// For a plan that follows no plugin, and rests on nothing but the objects that it writes.
pub struct Unconditional;

impl Preconditions for Unconditional {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        Ok(())
    }
}

/// Finds the client for an effect's cluster.
pub trait Clusters: Send {
    /// `secret` names a kubeconfig Secret, and None is the host's own cluster.
    fn client_for(
        &mut self,
        secret: Option<&str>,
    ) -> impl Future<Output = Result<Client, Cause>> + Send;
}

impl Clusters for &mut WatchSet {
    async fn client_for(&mut self, secret: Option<&str>) -> Result<Client, Cause> {
        Ok(self.connect(secret).await?.cluster.client)
    }
}

/// For a plan whose effects are all in one cluster, which the caller has connected to.
impl Clusters for &Client {
    async fn client_for(&mut self, _: Option<&str>) -> Result<Client, Cause> {
        Ok(Client::clone(self))
    }
}

/// Carries out the effects of one pass. Make a new one for each pass.
pub struct Executor<P> {
    preconditions: P,
    progress: Progress,
}

/// How far a pass has come, which tells when its preconditions are confirmed.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unconfirmed,
    /// Nothing has been written since the confirmation.
    Confirmed,
    /// Something has been written since, and nothing deleted.
    Writing,
    Deleting,
}

impl<P: Preconditions> Executor<P> {
    pub fn new(preconditions: P) -> Self {
        Self { preconditions, progress: Progress::Unconfirmed }
    }

    /// Confirms the preconditions, unless that has been done. [`Self::execute`] does it by itself. Call
    /// it before a status is saved that cannot be taken back, such as one that releases a batch.
    pub async fn confirm(&mut self) -> Result<(), ReconcileError> {
        if self.progress == Progress::Unconfirmed {
            self.preconditions.confirm().await?;
            self.progress = Progress::Confirmed;
        }
        Ok(())
    }

    /// Carries out one effect.
    ///
    /// The outer error means that the preconditions do not hold, and the pass must end. The inner one
    /// is this effect's alone, and the plan decides what follows from it.
    pub async fn execute(
        &mut self,
        mut clusters: impl Clusters,
        effect: &Effect,
    ) -> Result<EffectResult, ReconcileError> {
        // The writes before it can take minutes, and a delete cannot be undone.
        if effect.is_delete() && self.progress == Progress::Writing {
            self.progress = Progress::Unconfirmed;
        }
        self.confirm().await?;
        if effect.is_delete() {
            self.progress = Progress::Deleting;
        } else if self.progress == Progress::Confirmed {
            self.progress = Progress::Writing;
        }

        let client = match clusters.client_for(effect.target.cluster.as_deref()).await {
            Ok(client) => client,
            Err(cause) => return Ok(Err(EffectError::NotSent(cause))),
        };
        self.preconditions.before_each_write().await?;
        let target = &effect.target;
        match &effect.change {
            Change::Delete { uid, dependents } => {
                let cleared = match delete::clear(&client, target, uid, dependents).await {
                    Ok(cleared) => cleared,
                    Err(cause) => return Ok(Err(EffectError::NotSent(cause))),
                };
                // Detaching claims can take seconds.
                self.preconditions.before_each_write().await?;
                Ok(cleared.delete().await)
            }
            Change::Evict { uid } => Ok(evict::evict(&client, target, uid).await),
            Change::DetachData { uid } => Ok(delete::detach_data(&client, target, uid).await),
            _ => Ok(request::send(&client, effect, request::Mode::Write).await),
        }
    }

    /// As [`Self::execute`], for an effect whose failure ends the pass. `doing` completes the sentence
    /// "cannot …".
    pub async fn execute_or_stop(
        &mut self,
        clusters: impl Clusters,
        effect: &Effect,
        doing: &str,
    ) -> Result<trimtab_plan::effect::Done, ReconcileError> {
        let result = self.execute(clusters, effect).await?;
        result.map_err(|error| ReconcileError::of_write(doing, &error))
    }
}

/// Carries out an effect that is [`Unconditional`], in the cluster of `client`. Every other guard applies.
pub async fn execute_unconditionally(client: &Client, effect: &Effect) -> EffectResult {
    match Executor::new(Unconditional).execute(client, effect).await {
        Ok(result) => result,
        Err(error) => Err(EffectError::NotSent(error.into_cause())),
    }
}

/// Asks the API server what would come of an effect, and changes nothing. A `Delete`, `Evict` or
/// `DetachData` is not sent, and counts as done.
pub async fn dry_run(client: &Client, effect: &Effect) -> EffectResult {
    request::send(client, effect, request::Mode::DryRun).await
}
