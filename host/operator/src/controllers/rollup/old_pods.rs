//! Pods that would lose permissions, and that no workload's counters show: those that are shutting
//! down, and those of workloads that are no source.

use kube::Client;
use trimtab_api::StatusRollup;
use trimtab_plan::{
    Cause,
    accounts::{
        Account, self,
    },
};
use trimtab_runtime::{discovery, error::failure, parsed};

/// The pod to wait for before any permission is pruned. It completes "it is kept until …".
pub async fn awaited(client: &Client, rollup: &StatusRollup) -> Result<Option<String>, Cause> {
    let (mut deleted, mut affected) = (Vec::new(), Vec::new());
    let listed = rollup.spec.related_objects.as_deref().unwrap_or_default();
    let recorded = rollup.status.iter().flat_map(|status| &status.related_objects);
    // The rollup's workloads are in this cluster.
    for entry in recorded.filter(|entry| entry.object.kubeconfig_secret.is_none()) {
        let object = &entry.object;
        let is_leaving = entry.uid.is_some() && !listed.contains(object);
        if accounts::is_account(object) {
            affected.push(Account::listed_as(object));
            deleted.extend(is_leaving.then(|| Account::listed_as(object)));
        } else if is_leaving && accounts::is_binding(object) {
            let failed = |error| failure(&format!("read the binding {}", object.path()), &error);
            let served = discovery::find_plural(client, &object.group, &object.resource).await;
            let Some(served) = served.map_err(failed)? else { continue };
            let api = served.api(client.clone(), Some(&object.namespace));
            let binding = parsed::get_opt(&api, &object.name).await.map_err(failed)?;
            affected.extend(binding.iter().flat_map(accounts::bound_by));
        }
    }

    let holders = crate::account_holders::list(client, &affected).await?;
    let old = holders.iter().find(|holder| holder.is_stopping || deleted.contains(&holder.account));
    Ok(old.map(|holder| format!("the pod {} is gone", holder.pod)))
}
