//! What a deleted rollout, or an uninstalled host, leaves behind.

use kube::{Api, ResourceExt, api::ListParams};
use trimtab_api::{BatchRollout, rollout::HOLD};

use super::{
    plan,
    pods::{Members, Pod},
    workload::Workload,
};
use crate::{
    clock,
    cluster::events,
    report::{Cause, Health},
    subject,
    uninstall::{Fate, Uninstall},
};

/// The partition to leave with the claim taken off, and what to say of it.
pub fn farewell(rollout: &BatchRollout, members: &Members) -> (Option<i32>, Health, Cause) {
    let set = members.set;
    let claim = rollout
        .status
        .as_ref()
        .and_then(|status| status.claim.as_ref())
        .filter(|_| plan::is_ours(rollout, set));
    if !set.is_rolling() {
        return (set.partition(), Health::Ready, Cause::new("Released", "the claim is removed"));
    }
    if members.is_uniform() {
        let found = claim.map_or(Some(0), |claim| claim.found_partition);
        let message =
            format!("the rollout has let go, and the partition is back at {}", found.unwrap_or(0));
        return (found, Health::Ready, Cause::new("Released", message));
    }
    // It may be lower than was released, as during an unblock or after a change that we missed.
    let window = rollout.status.as_ref().and_then(|status| plan::open_window(status, members));
    let partition =
        set.partition().unwrap_or(0).max(window.map_or(HOLD, |window| window.partition()));
    let message = format!(
        "the rollout let go before {} was out, so the partition is left at {partition} and no further batch is released. \
         Create a new rollout, or lower spec.updateStrategy.rollingUpdate.partition yourself",
        set.update_revision(),
    );
    (Some(partition), Health::Stalled, Cause::new("PartitionLeft", message))
}

/// Takes the claim off every StatefulSet, even one whose rollout is gone.
pub async fn release_all(uninstall: &mut Uninstall) {
    let (client, all) = (uninstall.client.clone(), ListParams::default());
    let Some(rollouts) = uninstall.list(&Api::<BatchRollout>::all(client.clone()), &all).await
    else {
        return;
    };
    let sets =
        uninstall.list(&Api::<Workload>::all(client.clone()), &all).await.unwrap_or_default();
    let unknown = BatchRollout::new("", Default::default());
    for set in sets.iter().filter(|set| set.claim().is_some()) {
        let (name, namespace) = (
            format!("StatefulSet {}", subject::path(&set.metadata)),
            set.namespace().unwrap_or_default(),
        );
        if !set.is_observed() {
            uninstall.note(
                &name,
                Fate::Failed,
                "Kubernetes has not yet seen its latest change; try again",
            );
            continue;
        }
        let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
        let Some(pods) = uninstall.list(&pods, &set.selecting_pods()).await else {
            continue;
        };
        let rollout = rollouts
            .iter()
            .find(|rollout| rollout.metadata.uid.as_ref() == set.claim())
            .unwrap_or(&unknown);
        let (partition, health, cause) =
            farewell(rollout, &Members::new(set, pods.iter(), clock::timestamp(&clock::now())));
        if !uninstall.is_dry_run {
            let written =
                set.write(&Api::namespaced(client.clone(), &namespace), None, partition).await;
            if uninstall.attempt(&name, "release it", written).is_none() {
                continue;
            }
            events::publish(&client, set, health, &cause).await;
        }
        uninstall.note(
            &name,
            if health == Health::Ready { Fate::Done } else { Fate::Unfinished },
            cause.message,
        );
    }
}
