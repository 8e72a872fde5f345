//! Asks the plugin about each object, owners before what they control.

use std::collections::HashMap;

use kube::ResourceExt;
use serde_json::Value;
use trimtab_api::{DecidedBy, Reason, Standby};
use trimtab_decision::placement::{
    COPY_KINDS, Placement, StandbyPlacement, self,
};
use trimtab_plan::{Cause, json::items, metadata};
use trimtab_policy::{Evaluation, Policies, PolicySnapshot, Subject};
use trimtab_runtime::{error::ReconcileError, sanitize};

use super::{
    collect::{Collected, Collection},
    portable,
};

/// Owner references can form a loop.
const DEEPEST_OWNER: usize = 16;

pub enum Fate {
    /// With the object in its portable form.
    Placed(Placement, Value),
    /// Left out, because an owner that is not left out makes it again.
    Recreated,
    Skipped,
    /// Whatever the standby has of it stays as it is.
    Undecided(Option<Cause>),
}

/// The evaluations of one sync.
#[derive(Default)]
pub struct Evaluations {
    /// What made the latest.
    pub by: Option<DecidedBy>,
    /// Whether no plugin could be asked about some object, as when the policy has not loaded.
    pub is_held: bool,
    answered: Vec<Evaluation<StandbyPlacement>>,
}

impl Evaluations {
    /// Stale unless the API server still has the policy and the references behind every answer.
    pub async fn confirm(&self, policies: &Policies) -> Result<(), ReconcileError> {
        // One reading serves all the answers of a revision. A canary makes two revisions.
        let mut readings = Vec::new();
        for evaluation in &self.answered {
            if !readings.iter().any(|snapshot: &PolicySnapshot| snapshot.supports(evaluation)) {
                let snapshot = policies.read_snapshot(evaluation).await?;
                if !snapshot.supports(evaluation) {
                    return Err(ReconcileError::Stale);
                }
                readings.push(snapshot);
            }
        }
        Ok(())
    }
}

/// The position of the object that controls this one: Err if it has one that was not collected.
fn controller_of(
    collected: &Collected,
    all: &[Collected],
    by_uid: &HashMap<&str, usize>,
) -> Option<Result<usize, ()>> {
    let Collected { identity, object } = collected;
    if identity.is("", "Endpoints") {
        // Kubernetes keeps those of a Service with a selector, without an owner reference.
        let is_its_service = |other: &Collected| {
            let Collected { identity: theirs, object } = other;
            theirs.is("", "Service")
                && (&theirs.namespace, &theirs.name) == (&identity.namespace, &identity.name)
                && object.data["spec"]["selector"].is_object()
        };
        return all.iter().position(is_its_service).map(Ok);
    }
    let owner = object.owner_references().iter().find(|owner| owner.controller == Some(true))?;
    Some(by_uid.get(owner.uid.as_str()).copied().ok_or(()))
}

/// Ended, or being deleted. A plugin sees no status, so it could not tell.
fn is_finished(Collected { identity, object }: &Collected) -> bool {
    let status = &object.data["status"];
    let has_ended = |condition: &Value| {
        (condition["type"] == "Complete" || condition["type"] == "Failed")
            && condition["status"] == "True"
    };
    object.metadata.deletion_timestamp.is_some()
        || (identity.is("batch", "Job") && items(&status["conditions"]).any(has_ended))
        || (identity.is("", "Pod")
            && (status["phase"] == "Succeeded" || status["phase"] == "Failed"))
}

/// The fate of each object of the collection, in its order.
pub async fn place(
    policies: &Policies,
    standby: &Standby,
    collection: &Collection,
) -> (Vec<Fate>, Evaluations) {
    let all = &collection.objects;
    let by_uid = all
        .iter()
        .enumerate()
        .filter_map(|(index, one)| Some((one.object.metadata.uid.as_deref()?, index)))
        .collect();
    let controllers: Vec<_> = all.iter().map(|one| controller_of(one, all, &by_uid)).collect();
    let mut order: Vec<_> = (0..all.len()).collect();
    order.sort_by_cached_key(|index| {
        std::iter::successors(Some(*index), |index| controllers[*index]?.ok())
            .take(DEEPEST_OWNER)
            .count()
    });

    let mut fates: Vec<_> = all.iter().map(|_| Fate::Undecided(None)).collect();
    let mut evaluations = Evaluations::default();
    for index in order {
        let collected = &all[index];
        let is_excluded = standby
            .spec
            .exclude_labels
            .iter()
            .any(|(key, value)| collected.object.labels().get(key) == Some(value));
        let owner = match controllers[index]
            .map(|found| found.map(|owner| (&fates[owner], &all[owner].identity)))
        {
            _ if is_excluded || is_finished(collected) => Err(Fate::Skipped),
            Some(Ok((Fate::Skipped, _))) => Err(Fate::Skipped),
            Some(Ok((Fate::Undecided(_), _))) => Err(Fate::Undecided(None)),
            Some(Err(())) if !collection.gaps.is_empty() => Err(Fate::Undecided(None)),
            Some(Ok((_, owner))) => Ok(Some(owner.qualified_kind())),
            Some(Err(())) | None => Ok(None),
        };
        fates[index] = match owner {
            Ok(owner) => ask(policies, standby, collected, owner, &mut evaluations).await,
            Err(fate) => fate,
        };
    }
    (fates, evaluations)
}

async fn ask(
    policies: &Policies,
    standby: &Standby,
    collected: &Collected,
    owner: Option<String>,
    evaluations: &mut Evaluations,
) -> Fate {
    let (identity, portable) = (&collected.identity, portable::strip(collected));
    if sanitize::is_cut(&portable) {
        return Fate::Undecided(Some(Cause::new(
            Reason::NestedTooDeeply,
            "it is nested too deeply to be copied whole",
        )));
    }
    let shown = portable::redact(identity, &portable);
    let mut meta =
        metadata::meta(&serde_json::from_value(shown["metadata"].clone()).unwrap_or_default());
    meta.created = metadata::meta(&collected.object.metadata).created;
    let is_owned = owner.is_some();
    let mut request = placement::Request {
        context: Default::default(),
        standby: metadata::meta(&standby.metadata),
        object: placement::Object {
            group: identity.group.clone(),
            kind: identity.kind.clone(),
            meta,
            owner,
            manifest: shown.into(),
        },
    };
    request.context.extra = [(COPY_KINDS, standby.spec.copy_kinds.join(","))].into_iter().collect();

    let mut subject = Subject::of(standby);
    subject.about.object = identity.to_string();
    let evaluation = policies.decide::<StandbyPlacement>(subject, request).await;
    evaluations.by = evaluation.by.clone();
    evaluations.is_held |= !evaluation.was_asked();
    let fate = match evaluation.answer.as_ref().map(|answer| &answer.placement) {
        Ok(Placement::Skip) if is_owned => Fate::Recreated,
        Ok(Placement::Skip) => Fate::Skipped,
        Ok(placement) => Fate::Placed(placement.clone(), portable),
        Err(cause) => return Fate::Undecided(Some(cause.clone())),
    };
    evaluations.answered.push(evaluation);
    fate
}
