//! Simulates rollouts whose pods all turn out healthy, by partition and by eviction. The plugin must
//! let each of them end.

use serde_json::json;

use super::{Answer, Batch, Eviction, Gate, NodeLabels, Pod, Request, Size, sort_for_eviction};
use crate::{
    Context, FaultReason, Json, Meta, Pairs,
    generate::{Ask, EPOCH, TestResult},
};

const POD_START_SECONDS: i64 = 30;
/// Enough to ask again each minute through a week's freeze.
const MOST_DECISIONS: usize = 20_000;

enum End {
    Finished,
    Aborted,
    /// The plugin would not take the plan at all.
    Refused,
}

pub fn run(all_settings: &[Json], ask: Ask<'_, Batch>) -> TestResult {
    let plans = [
        (vec![], None),
        (vec![Size::Pods(1), Size::Percent(20), Size::Rest], None),
        (vec![], Some(4)),
    ];
    let (mut finished, mut aborted, mut refused) = (0, 0, 0);
    for settings in all_settings {
        let by_partition = [1, 2, 3, 10, 37].map(|replicas| (replicas, false));
        let by_eviction = [1, 5, 20].map(|replicas| (replicas, true));
        let sets = by_partition.into_iter().chain(by_eviction);
        for ((replicas, evicts), plan) in
            sets.flat_map(|set| plans.iter().map(move |plan| (set, plan)))
        {
            let mut request = beginning(replicas, plan.clone(), settings);
            if evicts {
                describe_eviction(&mut request);
            }
            match simulate(ask, &mut request) {
                Ok(End::Finished) => finished += 1,
                Ok(End::Aborted) => aborted += 1,
                Ok(End::Refused) => refused += 1,
                Err(why) => {
                    let method = if evicts { " by eviction" } else { "" };
                    let place = format!(
                        "a rollout of {replicas} healthy pods{method} never ends; with {} released, {why}",
                        request.released
                    );
                    return Err(vec![place, format!("request: {}", json!(request))]);
                }
            }
        }
    }
    if finished + aborted == 0 {
        return Err(vec![
            "the plugin returned an error for every one, so none would ever end".into(),
        ]);
    }
    Ok(format!("{finished} finished, {aborted} aborted, {refused} refused with an error"))
}

fn beginning(
    replicas: u32,
    (batches, num_batches): (Vec<Size>, Option<u32>),
    settings: &Json,
) -> Request {
    let long_ago = EPOCH.plus_seconds(-86_400);
    let meta = Meta {
        name: "db".into(),
        namespace: "default".into(),
        created: long_ago,
        ..Meta::default()
    };
    let pod = |index| Pod {
        index,
        node: format!("node-{index}"),
        zone: format!("zone-{}", index % 3),
        available_since: Some(long_ago),
        ..Pod::default()
    };
    let image = |tag| Pairs::from_iter([("main", format!("app:{tag}"))]);
    Request {
        context: Context { now: EPOCH, settings: settings.clone(), ..Context::default() },
        rollout: meta.clone(),
        workload: meta,
        images: image(2),
        previous_images: image(1),
        started_at: EPOCH,
        replicas,
        batches,
        num_batches,
        pods: (0..replicas).map(pod).collect(),
        ..Request::default()
    }
}

fn simulate(ask: Ask<'_, Batch>, request: &mut Request) -> Result<End, String> {
    for decision in 0..MOST_DECISIONS {
        let answer = match ask(request) {
            Err(fault) if decision == 0 && fault.reason == FaultReason::PluginError => {
                return Ok(End::Refused);
            }
            answer => answer.map_err(|fault| fault.to_string())?,
        };
        let is_starting = request.pods.iter().any(|pod| pod.available_since.is_none());
        let now = &mut request.context.now;
        match (answer.gate, answer.targets.iter().find(|target| **target > request.released)) {
            (Gate::Abort, _) => return Ok(End::Aborted),
            _ if is_starting => {
                *now = now.plus_seconds(POD_START_SECONDS);
                request
                    .pods
                    .iter_mut()
                    .for_each(|pod| pod.available_since = pod.available_since.or(Some(*now)));
            }
            (Gate::Wait, _) => {
                *now = answer.why.recheck_at.ok_or(format!(
                    "it waits ({}) and gives no recheckAt, so nothing would wake it",
                    answer.why.reason
                ))?;
            }
            (Gate::Proceed, None) => return Ok(End::Finished),
            (Gate::Proceed, Some(target)) => {
                (request.released, request.released_at) = (*target, Some(*now));
                replace_pods(request, &answer);
            }
        }
    }
    Err(format!("it still waits after {MOST_DECISIONS} decisions"))
}

/// Starts as many new pods as the latest release adds, where the host or Kubernetes would.
fn replace_pods(request: &mut Request, answer: &Answer) {
    let evicts = request.eviction().is_some();
    let order = if evicts { answer.order().unwrap_or_default() } else { Vec::new() };
    let Eviction { replaced, outdated: mut going, .. } = Eviction::of(&request.pods);
    sort_for_eviction(&mut going, &order, |_| false);
    going.truncate(request.released.saturating_sub(replaced) as usize);
    for pod in request.pods.iter_mut().filter(|pod| going.contains(&pod.index)) {
        (pod.updated, pod.available_since) = (true, None);
    }
    if evicts {
        describe_eviction(request);
    }
}

/// Adds what the host tells of a rollout by eviction, as it follows from the pods.
pub(super) fn describe_eviction(request: &mut Request) {
    let mut node_labels = NodeLabels::default();
    for pod in &request.pods {
        node_labels.insert(pod.index, "kubernetes.io/hostname", &pod.node);
        if !pod.zone.is_empty() {
            node_labels.insert(pod.index, "topology.kubernetes.io/zone", &pod.zone);
        }
    }
    request.set_eviction(&Eviction::of(&request.pods), &node_labels);
}
