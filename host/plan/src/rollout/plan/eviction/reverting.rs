//! The way back from a revision. An evicted pod always returns on the latest template, so that must be
//! reverted first.

use kube_core::ResourceExt;

use crate::rollout::{history, plan::Planner, pods::Pod};

/// What the message of a failure says of the set, with the command that undoes it.
pub fn way_back(planner: &Planner) -> String {
    const HELD: &str = "No further pod is evicted";
    let set = planner.members.set;
    if history::is_revert(planner.status()) {
        return HELD.into();
    }
    // A plain undo goes one template back, and that one may have failed too.
    let to_revision = planner.readings.undo_to.map(|number| format!(" --to-revision={number}"));
    // Helm 4 would find kubectl's write in its way at the next upgrade.
    let by_helm = set.annotations().contains_key("meta.helm.sh/release-name");
    let by_helm = if by_helm { ", or better `helm rollback`, since Helm manages it" } else { "" };
    format!(
        "{HELD}. To go back, run `kubectl rollout undo {}/{} -n {}{}`{by_helm}",
        set.kind().lowercase(),
        set.name_any(),
        set.namespace().unwrap_or_default(),
        to_revision.unwrap_or_default(),
    )
}

/// After a revert, the unready pods of the abandoned revision. Skipped ones are among them, since a
/// bad agent may be what keeps its node from being ready.
pub fn pods_to_delete(planner: &Planner) -> Vec<Pod> {
    let (members, status) = (planner.members, planner.status());
    if !history::is_revert(status) {
        return Vec::new();
    }
    let skipped = members.roster.iter().flat_map(|roster| &roster.skipped).map(|(pod, _)| pod);
    let unready = members.pods.values().chain(skipped).filter(|pod| pod.is_unready());
    let abandoned = unready.filter(|pod| history::is_abandoned(status, pod.revision()));
    abandoned.map(|pod| Pod::clone(pod)).collect()
}
