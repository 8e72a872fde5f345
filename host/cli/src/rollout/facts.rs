//! What `status`, `watch` and `explain` all say of a rollout: its pods, images, hook, checks and guards.

use std::collections::BTreeMap;

use kube::ResourceExt;
use trimtab_api::{
    GuardStatus,
    rollout::{CheckStatus, HookStatus, Phase, RolloutStatus},
};

use super::read::{Images, Snapshot};

/// A label of one word, and its text.
pub type Fact = (&'static str, String);

/// The conditions that leave `Ready` alone, each with the status in which it is a warning.
const WARNINGS: [(&str, &str); 6] = [
    ("PodsEscaped", "True"),
    ("PodsSkipped", "True"),
    ("OrderIgnored", "True"),
    ("ConfigMapsMissing", "True"),
    ("ConfigMapsChecked", "False"),
    ("BudgetsChecked", "False"),
];

/// Such as `1/4 updated, 4/4 available`. The pods are counted if they were read.
pub fn counts(snapshot: &Snapshot, status: &RolloutStatus) -> String {
    let (updated, available, replicas) = match snapshot.members() {
        Some(members) => {
            let available = members.pods.values().filter(|pod| members.is_available(pod));
            let updated = available.clone().filter(|pod| members.is_updated(pod));
            (updated.count() as i64, Some(available.count() as i64), members.replicas().into())
        }
        None => (
            status.updated_available.into(),
            status.available_replicas.map(i64::from),
            i64::from(status.replicas),
        ),
    };
    match available {
        Some(available) => {
            format!("{updated}/{replicas} updated, {available}/{replicas} available")
        }
        // An older host does not count them.
        None => format!("{updated}/{replicas} updated"),
    }
}

/// Everything but the counts, with what can hold a rollout up first.
pub fn all(snapshot: &Snapshot) -> Vec<Fact> {
    let mut facts = Vec::new();
    if let Some(status) = &snapshot.rollout.status {
        facts.extend(status.hook.iter().map(hook));
        facts.extend(status.checks.iter().map(check));
        facts.extend(status.guards.iter().map(guard));
        for condition in &status.conditions {
            if WARNINGS.contains(&(&condition.type_, &condition.status)) {
                facts.push(("warning", format!("{}: {}", condition.reason, condition.message)));
            }
        }
    }
    facts.extend(images(snapshot));
    facts
}

fn hook(hook: &HookStatus) -> Fact {
    let HookStatus { name, job, state, message, .. } = hook;
    // Messages and Events count batches from 1.
    let batch = i64::from(hook.batch) + 1;
    let text = format!("{name} of batch {batch}: {state:?}  job/{job}  {message}");
    ("hook", text.trim_end().into())
}

fn check(check: &CheckStatus) -> Fact {
    let state = match &check.value {
        Some(value) if check.passed => format!("passed at {value}"),
        Some(value) if check.passing_since.is_some() => format!("passing at {value}"),
        Some(value) => format!("not passing at {value}"),
        None => "no value".into(),
    };
    ("check", format!("{}: {state}  {}", check.name, check.message).trim_end().into())
}

/// A guard's verdict in the latest decision.
pub fn guard(GuardStatus { policy, verdict, reason, message, .. }: &GuardStatus) -> Fact {
    let why: Vec<_> = [&**reason, message].into_iter().filter(|part| !part.is_empty()).collect();
    ("guard", format!("{policy}: {verdict}  {}", why.join(": ")).trim_end().into())
}

/// What the pods run, and then the template's images unless every pod has them and they are good.
fn images(snapshot: &Snapshot) -> Vec<Fact> {
    let status = snapshot.rollout.status.as_ref();
    let (revision, images) = wanted(snapshot);
    let has_failed = status.is_some_and(|status| {
        status.phase == Phase::Failed && status.revision.as_deref() == Some(&revision)
    });

    let mut facts = Vec::new();
    let mut is_everywhere = false;
    if let (Some(members), Some(pods)) = (snapshot.members(), &snapshot.pods) {
        let mut counts = BTreeMap::<_, usize>::new();
        for pod in members.pods.values() {
            let Some(images) = pods.images.get(&pod.name_any()) else { continue };
            *counts.entry((members.is_updated(pod), pod.revision(), images)).or_default() += 1;
        }
        is_everywhere = !counts.is_empty() && counts.keys().all(|(_, on, _)| *on == revision);
        for ((_, revision, images), count) in counts {
            let pods = if count == 1 { "pod" } else { "pods" };
            facts.push(("running", format!("{} on {count} {pods}", described(revision, images))));
        }
    } else if let Some(status) = status {
        // Without the pods, the history tells what those that are not updated run.
        let previous = status.previous_revision.as_ref();
        let entry = status.history.iter().find(|entry| Some(&entry.revision) == previous);
        facts.extend(entry.map(|entry| ("previous", described(&entry.revision, &entry.images))));
    }
    if !images.is_empty() && (has_failed || !is_everywhere) {
        facts.push((if has_failed { "failed" } else { "wanted" }, described(&revision, &images)));
    }
    facts
}

/// The latest template's revision and images. The revision is empty until Kubernetes has named it.
pub fn wanted(snapshot: &Snapshot) -> (String, Images) {
    if let Some(set) = snapshot.set() {
        // Releasing a batch changes the set too, but leaves the revision as it is.
        let mut status = snapshot.rollout.status.iter();
        let is_known = status.any(|status| status.record.template_hash == set.template().hash);
        let revision = if set.is_observed() || is_known { set.update_revision() } else { "" };
        return (revision.into(), set.template().images.clone());
    }
    match &snapshot.rollout.status {
        Some(status) => (status.revision.clone().unwrap_or_default(), status.images.clone()),
        None => Default::default(),
    }
}

fn described(revision: &str, images: &Images) -> String {
    if revision.is_empty() {
        return images_in_words(images);
    }
    format!("{} ({revision})", images_in_words(images))
}

/// Such as `main=db:2 proxy=envoy:1`, which is how `kubectl set image` takes them.
pub fn images_in_words(images: &Images) -> String {
    let pairs: Vec<_> = images.iter().map(|(name, image)| format!("{name}={image}")).collect();
    pairs.join(" ")
}
