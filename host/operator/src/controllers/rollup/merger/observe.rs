//! Watches a rollup's sources, and the pods of those that are workloads.

use trimtab_api::StatusRollup;
use trimtab_plan::{
    health::HealthRules,
    rollup::merge::sources::{ObservedSource, is_workload},
};
use trimtab_runtime::watch::set::WatchSet;

/// What the watches show of each source, in the spec's order. None if any of them cannot tell yet.
pub fn sources(watches: &mut WatchSet, rollup: &StatusRollup) -> Option<Vec<ObservedSource>> {
    let home = watches.home();
    let mut observed = Vec::new();
    // The loop does not end early, so that every watch is started or kept.
    for source in &rollup.spec.sources {
        let mut snapshot = |api_version: &str, kind: &str, is_whole: bool| {
            let watch = watches.watch_keeping(
                &home,
                api_version,
                kind,
                source.namespace.as_deref(),
                is_whole,
            );
            watch.store().snapshot()
        };
        let is_whole = HealthRules::of(source).need_whole_objects();
        let objects = snapshot(&source.api_version, &source.kind, is_whole);
        let pods =
            if is_workload(source) { snapshot("v1", "Pod", false) } else { Some(Ok(Vec::new())) };
        observed.push(objects.zip(pods).map(|(objects, pods)| ObservedSource { objects, pods }));
    }
    watches.drop_unused();
    observed.into_iter().collect()
}
