//! Built for `wasm32-wasip2`, where the standard library works: what it prints is the decision's log.

use trimtab_sdk::{
    Explanation, NoSettings,
    batch::{Answer, Gate, Request},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    let mut pods: Vec<_> = request.pods.iter().filter(|pod| pod.index < request.replicas).collect();
    // Kubernetes updates from the highest index down.
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.index));
    let mut targets = Vec::new();
    for [pod, next] in pods.array_windows() {
        if pod.zone != next.zone {
            println!("a batch ends at pod {}, the last in {:?}", pod.index, pod.zone);
            targets.push(request.replicas - pod.index);
        }
    }
    targets.push(request.replicas);
    Ok(Answer {
        targets,
        gate: Gate::Proceed,
        why: Explanation::new("ZoneByZone", "one zone at a time"),
    })
}

trimtab_sdk::export!(batch, decide);
