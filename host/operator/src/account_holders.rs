//! Finds the pods that run as given ServiceAccounts, whose permissions must outlast them.

use std::collections::BTreeSet;

use kube::Client;
use trimtab_plan::{
    Cause,
    accounts::{Account, Holder},
    json::str_or_empty,
    metadata,
};
use trimtab_runtime::discovery;

/// The pods that run as any of `accounts`, as the API server has them.
pub async fn list(client: &Client, accounts: &[Account]) -> Result<Vec<Holder>, Cause> {
    let mut holders = Vec::new();
    let pods = discovery::require_kind(client, "v1", "Pod").await?;
    for namespace in BTreeSet::from_iter(accounts.iter().map(|account| &account.namespace)) {
        pods.for_each_object(client, Some(namespace), |pod| {
            let account = Account::of_pods(namespace, &pod.data["spec"]);
            let is_finished =
                matches!(str_or_empty(&pod.data["status"]["phase"]), "Succeeded" | "Failed");
            if !is_finished && accounts.iter().any(|wanted| wanted.includes(&account)) {
                let is_stopping = pod.metadata.deletion_timestamp.is_some();
                holders.push(Holder { pod: metadata::path(&pod.metadata), account, is_stopping });
            }
        })
        .await?;
    }
    Ok(holders)
}
