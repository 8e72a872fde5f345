//! What a deleted rollout, or an uninstalled host, leaves behind.

use kube::{Api, ResourceExt, api::ListParams};
use trimtab_api::BatchRollout;
use trimtab_plan::{
    conditions::Health,
    metadata,
    rollout::{
        departure::release,
        pods::{Members, Pod},
        workload::Workload,
    },
};
use trimtab_runtime::{clock, events, executor};

use crate::uninstall::{Fate, Uninstall};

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
            format!("StatefulSet {}", metadata::path(&set.metadata)),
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
            release(rollout, &Members::new(set, pods.iter(), clock::now()));
        if !uninstall.is_dry_run {
            let written =
                executor::execute(&client, &set.set_claim_and_partition(None, partition)).await;
            if let Err(error) = written {
                uninstall.note(&name, Fate::Failed, error.cause("release it").message);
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
