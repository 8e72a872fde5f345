//! Which accounts, roles and bindings may leave the manifests of a driver that is in use. No I/O.

use trimtab_plan::{
    accounts::{
        Account, Holder, self,
    },
    health::WorkloadHealth,
};

use super::{
    installer::in_words,
    replacement::{Kept, Live, is_workload, pod_spec},
};

/// Why the permission `leaving` must stay, or None if it may go. `staying` has the workloads and the
/// bindings that are in the manifests, and `holders` the pods that run as its [`accounts_of`].
pub fn judge(leaving: &Live, staying: &[Live], holders: &[Holder]) -> Option<Kept> {
    let place = &leaving.entry.object;
    let beside = staying
        .iter()
        .filter(|live| live.entry.object.kubeconfig_secret == place.kubeconfig_secret);
    let bindings = beside.clone().filter(|live| accounts::is_binding(&live.entry.object));
    if let Some(binding) = bindings.clone().find(|binding| refers_to(binding, leaving)) {
        return Some(Kept::Unreplaced(format!("{} refers to it", in_words(&binding.entry))));
    }

    let loses = |account: &Account| {
        let has = |live: &Live| accounts_of(live).iter().any(|given| given.includes(account));
        has(leaving) && (accounts::is_account(place) || !bindings.clone().any(has))
    };
    let how = if accounts::is_account(place) { "runs as it" } else { "has no other binding" };
    for workload in beside.filter(|live| is_workload(&live.entry)) {
        if loses(&Account::of_pods(&workload.entry.object.namespace, pod_spec(workload))) {
            // What another installer made is not deleted, so the workload loses nothing.
            let why = format!("{} {how}", in_words(&workload.entry));
            return (!leaving.entry.foreign).then_some(Kept::Unreplaced(why));
        }
    }
    if !leaving.entry.foreign
        && let Some(holder) = holders.iter().find(|holder| loses(&holder.account))
    {
        return Some(Kept::Awaiting(format!("the pod {} {how}", holder.pod)));
    }

    // Until then old pods serve, and may need what the new ones do not.
    let updating = staying.iter().find(|live| {
        WorkloadHealth::is_kind(&live.entry.api_version, &live.entry.kind)
            && !WorkloadHealth::new(&live.entry.kind, &live.object).is_rolled_out()
    })?;
    Some(Kept::Awaiting(format!("{} is not fully available", in_words(&updating.entry))))
}

/// The account itself, or those that a binding names.
pub fn accounts_of(permission: &Live) -> Vec<Account> {
    if accounts::is_account(&permission.entry.object) {
        return vec![Account::listed_as(&permission.entry.object)];
    }
    accounts::bound_by(&permission.object).collect()
}

fn refers_to(binding: &Live, role: &Live) -> bool {
    let (reference, place) = (&binding.object.data["roleRef"], &role.entry.object);
    reference["kind"] == role.entry.kind
        && reference["name"] == place.name
        && (place.namespace.is_empty() || place.namespace == binding.entry.object.namespace)
}
