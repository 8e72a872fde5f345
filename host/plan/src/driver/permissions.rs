//! Which accounts, roles and bindings may leave the manifests of a driver that is in use.

use super::{
    entry::{self, LiveObject},
    replacement::Kept,
};
use crate::{
    accounts::{self, Account, Holder},
    health::WorkloadHealth,
};

/// An account, a role or a binding that has left the manifests.
#[derive(Debug)]
pub struct Permission {
    pub live: LiveObject,
    /// The pods that run as any of its [`accounts_of`].
    pub holders: Vec<Holder>,
}

/// The account itself, or those that a binding names. A role has none.
pub fn accounts_of(permission: &LiveObject) -> Vec<Account> {
    if accounts::is_account(&permission.entry.object) {
        return vec![Account::listed_as(&permission.entry.object)];
    }
    accounts::bound_by(&permission.object).collect()
}

/// Why the permission must stay, or None if it may go. `workloads` and `bindings` are those that are
/// in the manifests, in any cluster.
pub(super) fn judge(
    permission: &Permission,
    workloads: &[LiveObject],
    bindings: &[LiveObject],
) -> Option<Kept> {
    let Permission { live: leaving, holders } = permission;
    let place = &leaving.entry.object;
    let is_in_same_cluster =
        |live: &&LiveObject| live.entry.object.kubeconfig_secret == place.kubeconfig_secret;
    let bindings: Vec<_> = bindings.iter().filter(is_in_same_cluster).collect();
    if let Some(binding) = bindings.iter().find(|binding| refers_to(binding, leaving)) {
        return Some(Kept::Unreplaced(format!("{} refers to it", entry::describe(&binding.entry))));
    }

    let is_account = accounts::is_account(place);
    let depends_on_it = |account: &Account| {
        let has_other_binding = bindings.iter().any(|binding| covers(binding, account));
        covers(leaving, account) && (is_account || !has_other_binding)
    };
    let how = if is_account { "runs as it" } else { "has no other binding" };
    let mut beside = workloads.iter().filter(is_in_same_cluster);
    if let Some(workload) = beside.find(|workload| depends_on_it(&workload.account())) {
        if leaving.entry.foreign {
            // What another installer made is not deleted, so the workload loses nothing.
            return None;
        }
        return Some(Kept::Unreplaced(format!("{} {how}", entry::describe(&workload.entry))));
    }
    if !leaving.entry.foreign
        && let Some(holder) = holders.iter().find(|holder| depends_on_it(&holder.account))
    {
        return Some(Kept::Awaiting(format!("the pod {} {how}", holder.pod)));
    }

    // Until every workload is rolled out, old pods serve and may need what the new ones do not.
    let updating = workloads.iter().find(|live| {
        WorkloadHealth::is_kind(&live.entry.api_version, &live.entry.kind)
            && !WorkloadHealth::new(&live.entry.kind, &live.object).is_rolled_out()
    })?;
    Some(Kept::Awaiting(format!("{} is not fully available", entry::describe(&updating.entry))))
}

fn covers(permission: &LiveObject, account: &Account) -> bool {
    accounts_of(permission).iter().any(|given| given.includes(account))
}

fn refers_to(binding: &LiveObject, role: &LiveObject) -> bool {
    let (reference, place) = (&binding.object.data["roleRef"], &role.entry.object);
    reference["kind"] == role.entry.kind
        && reference["name"] == place.name
        && (place.namespace.is_empty() || place.namespace == binding.entry.object.namespace)
}
