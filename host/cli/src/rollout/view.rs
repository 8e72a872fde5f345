//! The lines of `rollout status` and `rollout watch`.

use trimtab_api::{find_condition, rollout::RolloutStatus};
use trimtab_operator::rollout::pods::{Members, PodList};

use super::{facts, read::Snapshot};

pub fn summary(status: &RolloutStatus) -> String {
    find_condition(&status.conditions, "Ready")
        .map(|ready| format!("{}: {}", ready.reason, ready.message))
        .unwrap_or_default()
}

pub fn headline(snapshot: &Snapshot) -> String {
    // Each batch is a new generation of the StatefulSet, so a rollout under way is always a little behind.
    let under_way = snapshot.rollout.status.as_ref().filter(|status| status.phase.is_active());
    match snapshot.current_status().or(under_way) {
        Some(status) => {
            format!("{:?} {}  {}", status.phase, facts::counts(snapshot, status), summary(status))
        }
        None => "waiting for the host to see the latest change".into(),
    }
}

/// A line each for the hook, the checks, the guards, the warnings and the images.
pub fn fact_lines(snapshot: &Snapshot) -> Vec<String> {
    facts::all(snapshot).into_iter().map(|(label, text)| format!("{label} {text}")).collect()
}

/// The healthy pods that will be taken down, in their order, although the set may be short.
pub fn at_stake(members: &Members) -> Option<String> {
    let down = members.unavailable();
    // Kubernetes takes no healthy pod from an ordered set that is short.
    if members.set.is_ordered() && down.count > 0 {
        return None;
    }
    let going: Vec<_> = (members.pods.iter().rev())
        .filter(|(_, pod)| pod.is_serving() && !members.is_updated(pod))
        .map(|(index, _)| members.name_of(*index))
        .collect();
    if going.is_empty() {
        return None;
    }
    // There may be one on each node, and the plugin has yet to choose their order.
    let going =
        if members.roster.is_some() { PodList::of(going).to_string() } else { going.join(", ") };
    let line = format!("healthy pods that will go, batch by batch: {going}");
    if down.count == 0 {
        return Some(line);
    }
    Some(format!("{line}; down now: {down}"))
}

/// The facts, the batches, then the pods in the order they update, in at most `height` lines.
pub fn details(snapshot: &Snapshot, height: usize) -> Vec<String> {
    let rollout = &snapshot.rollout;
    let (mut lines, most) = (fact_lines(snapshot), height / 2);
    if lines.len() > most {
        let hidden = lines.split_off(most.saturating_sub(1)).len();
        lines.push(format!("and {hidden} more lines"));
    }
    if let Some(status) = rollout.status.as_ref().filter(|status| !status.targets.is_empty()) {
        let batches = status.targets.iter().map(|target| match target.unsigned_abs() {
            pods if pods > status.allowance() => format!("{pods}"),
            pods if *target <= status.updated_available => format!("{pods} ✓"),
            pods => format!("[{pods}]"),
        });
        lines.extend([
            String::new(),
            format!("batches  {}", batches.collect::<Vec<_>>().join(" → ")),
        ]);
    }
    let Some(members) = snapshot.members() else { return lines };

    lines.push(String::new());
    let (replicas, room) =
        (members.replicas(), height.saturating_sub(lines.len() + 1).max(1) as u32);
    if let Some(status) = &rollout.status
        && rollout.spec.evicts()
    {
        lines.extend(pods_by_eviction(status, &members, room as usize));
        return lines;
    }
    // With more pods than lines, the view follows the pod being updated.
    let is_done = |index: &u32| {
        members
            .pods
            .get(index)
            .is_some_and(|pod| members.is_updated(pod) && members.is_available(pod))
    };
    let front = (0..replicas).rev().find(|index| !is_done(index)).unwrap_or(0);
    let lowest = front.saturating_sub(room / 2).min(replicas.saturating_sub(room));
    let shown = lowest..replicas.min(lowest + room);
    let width = members.name_of(replicas.saturating_sub(1)).len();
    for index in shown.clone().rev() {
        let revision = members
            .pods
            .get(&index)
            .map_or("", |pod| if members.is_updated(pod) { "new" } else { "old" });
        lines.push(format!(
            "{:width$}  {revision:3}  {}",
            members.name_of(index),
            members.state_of(index)
        ));
    }
    if let hidden @ 1.. = replicas as usize - shown.len() {
        lines.push(format!("and {hidden} more"));
    }
    lines
}

/// The latest batch, then the pods that are down, and then the others, in at most `room` lines and one
/// that counts the rest.
fn pods_by_eviction(status: &RolloutStatus, members: &Members, room: usize) -> Vec<String> {
    let batch: Vec<_> = status.batch.iter().filter_map(|pod| members.position_of(pod)).collect();
    let mut others: Vec<_> = members.pods.keys().rev().filter(|it| !batch.contains(it)).collect();
    others.sort_by_key(|index| members.is_available_at(**index));
    let shown: Vec<_> = batch.iter().chain(others).take(room).collect();

    let width = shown.iter().map(|index| members.name_of(**index).len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for index in &shown {
        let pod = members.pods.get(index);
        let revision = pod.map_or("", |pod| if members.is_updated(pod) { "new" } else { "old" });
        let (name, state) = (members.name_of(**index), members.state_of(**index));
        let node = pod.map_or("", |pod| pod.destination());
        let mark = if batch.contains(index) { "(this batch)" } else { "" };
        lines.push(
            format!("{name:width$}  {revision:3}  {state}  {node}  {mark}").trim_end().into(),
        );
    }
    if let hidden @ 1.. = members.replicas() as usize - shown.len() {
        lines.push(format!("and {hidden} more"));
    }
    lines
}
