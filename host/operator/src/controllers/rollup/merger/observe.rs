//! Watches a rollup's sources, and the pods of those that are workloads.

use trimtab_api::{StatusRollup, rollup::Source};
use trimtab_plan::{
    health::HealthRules,
    rollup::merge::sources::{ObservedSource, is_workload, pod_selectors, selection},
};
use trimtab_runtime::watch::set::{Objects, WatchSet};

/// What the watches show of each source, in the spec's order. None if any of them cannot tell yet.
pub fn sources(watches: &mut WatchSet, rollup: &StatusRollup) -> Option<Vec<ObservedSource>> {
    // This does not end early, so that every watch is started or kept.
    let observed: Vec<_> = rollup.spec.sources.iter().map(|one| source(watches, one)).collect();
    watches.drop_unused();
    observed.into_iter().collect()
}

fn source(watches: &mut WatchSet, source: &Source) -> Option<ObservedSource> {
    let home = watches.home();
    let wanted = Objects {
        api_version: source.api_version.clone(),
        kind: source.kind.clone(),
        namespace: source.namespace.clone(),
        selection: selection(source),
        is_whole: HealthRules::of(source).need_whole_objects(),
    };
    let objects = watches.watch_some(&home, wanted).store().snapshot();
    if !is_workload(source) {
        return Some(ObservedSource { objects: objects?, pods: Ok(Vec::new()) });
    }
    let selectors = objects.as_ref().map(|objects| pod_selectors(source, objects));
    let pods =
        watches.troubled_pods(&home, source.namespace.as_deref(), selectors.unwrap_or_default());
    let pods = pods.store().snapshot();
    Some(ObservedSource { objects: objects?, pods: pods? })
}
