//! Which accounts, roles and bindings may leave the manifests of a driver that is in use. No I/O.

use super::{
    installer::in_words,
    replacement::{Kept, Live, is_workload, pod_spec},
};
use crate::{
    cluster::accounts::{self, Account},
    health::Workload,
};

/// Why the permission `leaving` must stay, or None if it may go. `staying` has the workloads and the
/// bindings that are in the manifests.
pub fn judge(leaving: &Live, staying: &[Live]) -> Option<Kept> {
    let place = &leaving.entry.object;
    let beside = staying
        .iter()
        .filter(|live| live.entry.object.kubeconfig_secret == place.kubeconfig_secret);
    let bindings = beside.clone().filter(|live| accounts::is_binding(&live.entry.object));
    if let Some(binding) = bindings.clone().find(|binding| refers_to(binding, leaving)) {
        return Some(Kept::Unreplaced(format!("{} refers to it", in_words(&binding.entry))));
    }

    for workload in beside.filter(|live| is_workload(&live.entry)) {
        let name = in_words(&workload.entry);
        let account = Account::of_pods(&workload.entry.object.namespace, pod_spec(workload));
        if accounts::is_account(place) && Account::listed_as(place) == account {
            return Some(Kept::Unreplaced(format!("{name} runs as it")));
        }
        let binds = |live: &Live| accounts::bound_by(&live.object).any(|bound| bound == account);
        if binds(leaving) && !bindings.clone().any(binds) {
            return Some(Kept::Unreplaced(format!("{name} has no other binding")));
        }
    }

    // Until then old pods serve, and may need what the new ones do not.
    let updating = staying.iter().find(|live| {
        Workload::is_kind(&live.entry.api_version, &live.entry.kind)
            && !Workload::new(&live.entry.kind, &live.object).is_rolled_out()
    })?;
    Some(Kept::Awaiting(format!("{} is not fully available", in_words(&updating.entry))))
}

fn refers_to(binding: &Live, role: &Live) -> bool {
    let (reference, place) = (&binding.object.data["roleRef"], &role.entry.object);
    reference["kind"] == role.entry.kind
        && reference["name"] == place.name
        && (place.namespace.is_empty() || place.namespace == binding.entry.object.namespace)
}
