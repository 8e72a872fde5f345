//! `approve`, `retry`, `abort` and `unblock`: orders for one revision, given through annotations.

use std::time::Duration;

use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use trimtab_api::{
    BatchRollout,
    rollout::{
        ABORT, APPROVED_REVISION, Phase, RETRY, RolloutStatus, SKIP_HOOKS, UNBLOCKED_REVISION,
    },
};
use trimtab_decision::text::printable;
use trimtab_operator::cluster;
use trimtab_plan::rollout::approval;

use super::{read::Snapshot, view};
use crate::{failure::Failure, follow::POLL, output};

/// How long an order waits for the host to catch up with the latest template.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Subject {
    /// The BatchRollout
    #[arg(value_parser = crate::input::object_name)]
    pub name: String,
    /// Do nothing, with status 1, unless this is still the revision
    #[arg(long)]
    pub revision: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Approve,
    Retry,
    /// `retry --skip-hooks`.
    SkipHooks,
    Abort,
    Unblock,
}

/// The annotations to set, and what to say of the revision afterwards.
pub type Accepted = (&'static [&'static str], &'static str);

impl Order {
    /// What the order comes to for a rollout with this status, or why it is refused.
    pub fn judge(self, rollout: &BatchRollout, status: &RolloutStatus) -> Result<Accepted, String> {
        let (name, phase) = (rollout.name_any(), status.phase);
        let (is_failed, is_active) = (phase == Phase::Failed, phase.is_active());
        let nothing_to_be =
            |done: &str| format!("{name} is {phase:?}, so there is nothing to be {done}");
        match self {
            Self::Approve if is_failed || is_active => judge_approval(rollout, status),
            Self::Approve => Err(nothing_to_be("approved")),
            Self::Retry if is_failed => Ok((&[RETRY], "retried")),
            Self::SkipHooks if is_failed => Ok((&[SKIP_HOOKS, RETRY], "retried without hooks")),
            Self::SkipHooks if is_active && rollout.spec.hooks.is_empty() => {
                Err(format!("{name} is {phase:?} and has no hooks, so there is nothing to skip"))
            }
            Self::SkipHooks if is_active => Ok((&[SKIP_HOOKS], "goes on without hooks")),
            Self::Retry | Self::SkipHooks => Err(nothing_to_be("retried")),
            Self::Abort if is_active => Ok((&[ABORT], "aborted")),
            Self::Abort => Err(nothing_to_be("aborted")),
            Self::Unblock if is_failed => {
                Ok((&[UNBLOCKED_REVISION, RETRY], "unblocked and retried"))
            }
            Self::Unblock if is_active => Ok((&[UNBLOCKED_REVISION], "unblocked")),
            Self::Unblock => Err(nothing_to_be("unblocked")),
        }
    }
}

fn judge_approval(rollout: &BatchRollout, status: &RolloutStatus) -> Result<Accepted, String> {
    // This comes first, since an approval soon makes a second one needless.
    if status.revision.is_some()
        && rollout.annotation(APPROVED_REVISION) == status.revision.as_ref()
    {
        return Ok((&[], "is approved already"));
    }
    match approval::why_needless(&rollout.spec, status) {
        Some(why) => Err(format!("{} has nothing to approve: {why}", rollout.name_any())),
        None => Ok((&[APPROVED_REVISION], "approved")),
    }
}

pub async fn run(order: Order, subject: &Subject, client: &Client) -> Result<(), Failure> {
    let name = &subject.name;
    // Read first: once the order is given, the pods begin to go.
    let at_stake = if order == Order::Unblock { pods_at_stake(client, name).await } else { None };
    let said = patiently(name, give(order, subject, client)).await?;
    output::result(&printable(&format!("batchrollout/{name}: {said}")))?;
    match at_stake {
        Some(line) => output::result(&printable(&line)),
        None => Ok(()),
    }
}

/// The healthy pods that an unblock lets go. The order does not depend on this, so it is left out
/// for a user who may not list pods.
async fn pods_at_stake(client: &Client, name: &str) -> Option<String> {
    let mut snapshot = Snapshot::find(client, name).await.ok()??;
    snapshot.read_pods(client).await.ok()?;
    view::at_stake(&snapshot.members()?)
}

/// Annotates the rollout for the revision that it was first seen at, and says what came of it.
async fn give(order: Order, subject: &Subject, client: &Client) -> Result<String, Failure> {
    let name = &subject.name;
    let mut wanted = subject.revision.clone();
    loop {
        let (rollout, status) = read_when_current(client, name).await?;
        let (keys, done) = order.judge(&rollout, &status).map_err(Failure::failed)?;
        let Some(revision) = &status.revision else {
            return Err(Failure::failed(format!("{name} has no revision yet")));
        };
        ensure_revision(name, &status, wanted.get_or_insert_with(|| revision.clone()))?;

        let mut patch = json!({});
        for key in keys {
            // The host acts once on each value of these two, so the time makes a repeat count.
            let value = if [ABORT, RETRY].contains(key) {
                format!("{revision}@{}", jiff::Timestamp::now())
            } else {
                revision.clone()
            };
            patch["metadata"]["annotations"][key] = value.into();
        }
        let doing = format!("annotate {name}");
        if keys.is_empty()
            || patch_as_read(client, &rollout, patch).await.map_err(Failure::cannot(doing))?
        {
            return Ok(format!("{revision} {done}"));
        }
    }
}

/// Gives up on `work` that may be waiting for a host.
pub async fn patiently<T>(
    name: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(PATIENCE, work).await.map_err(|_| {
        Failure::failed(format!("the status of {name} is out of date; is `trimtab run` running?"))
    })?
}

/// Waits until the status is up to date, so that no order goes to a revision that has been replaced.
pub async fn read_when_current(
    client: &Client,
    name: &str,
) -> Result<(BatchRollout, RolloutStatus), Failure> {
    loop {
        let snapshot = Snapshot::read(client, name).await?;
        if let Some(status) = snapshot.current_status().cloned() {
            return Ok((snapshot.rollout, status));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Fails unless `wanted` is the rollout's revision.
pub fn ensure_revision(name: &str, status: &RolloutStatus, wanted: &str) -> Result<(), Failure> {
    match &status.revision {
        Some(revision) if revision == wanted => Ok(()),
        Some(revision) => {
            Err(Failure::failed(format!("{name} is at the revision {revision}, not {wanted}")))
        }
        None => Err(Failure::failed(format!("{name} has no revision yet"))),
    }
}

/// Returns false, and writes nothing, if the rollout has changed since it was read.
pub async fn patch_as_read(
    client: &Client,
    rollout: &BatchRollout,
    mut patch: Value,
) -> kube::Result<bool> {
    patch["metadata"]["resourceVersion"] = rollout.resource_version().into();
    let api = Api::<BatchRollout>::default_namespaced(client.clone());
    match api.patch(&rollout.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
        Ok(_) => Ok(true),
        Err(error) if cluster::status_code(&error) == Some(409) => Ok(false),
        Err(error) => Err(error),
    }
}
