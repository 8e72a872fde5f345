//! Asks the plugin about each object, owners before what they control.

use std::collections::HashMap;

use kube::ResourceExt;
use serde_json::Value;
use trimtab_api::{DecidedBy, Standby};
use trimtab_decision::placement::{self, COPY_KINDS, Placement, StandbyPlacement};

use super::{
    collect::{Collected, Collection},
    portable,
};
use crate::{
    cluster::sanitize,
    each::Setback,
    json::items,
    policy::{Grounds, Policies, Ruling, Subject},
    report::Cause,
    subject,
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

/// The rulings of one sync.
#[derive(Default)]
pub struct Rulings {
    /// What made the latest.
    pub by: Option<DecidedBy>,
    /// Whether no plugin could be asked about some object, as when the policy has not loaded.
    pub is_held: bool,
    answered: Vec<Ruling<StandbyPlacement>>,
}

impl Rulings {
    /// Stale unless the API server still has the policy and the references behind every answer.
    pub async fn confirm(&self, policies: &Policies) -> Result<(), Setback> {
        // One reading serves all the answers of a revision. A canary makes two revisions.
        let mut readings = Vec::new();
        for ruling in &self.answered {
            if !readings.iter().any(|grounds: &Grounds| grounds.support(ruling)) {
                let grounds = policies.read_grounds(ruling).await?;
                if !grounds.support(ruling) {
                    return Err(Setback::Stale);
                }
                readings.push(grounds);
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
) -> (Vec<Fate>, Rulings) {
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
    let mut rulings = Rulings::default();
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
            Ok(owner) => ask(policies, standby, collected, owner, &mut rulings).await,
            Err(fate) => fate,
        };
    }
    (fates, rulings)
}

async fn ask(
    policies: &Policies,
    standby: &Standby,
    collected: &Collected,
    owner: Option<String>,
    rulings: &mut Rulings,
) -> Fate {
    let (identity, portable) = (&collected.identity, portable::strip(collected));
    if sanitize::is_cut(&portable) {
        return Fate::Undecided(Some(Cause::new(
            "NestedTooDeeply",
            "it is nested too deeply to be copied whole",
        )));
    }
    let shown = portable::redact(identity, &portable);
    let mut meta =
        subject::meta(&serde_json::from_value(shown["metadata"].clone()).unwrap_or_default());
    meta.created = subject::meta(&collected.object.metadata).created;
    let is_owned = owner.is_some();
    let mut request = placement::Request {
        context: Default::default(),
        standby: subject::meta(&standby.metadata),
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
    let ruling = policies.decide::<StandbyPlacement>(subject, request).await;
    rulings.by = ruling.by.clone();
    rulings.is_held |= !ruling.was_asked();
    let fate = match ruling.answer.as_ref().map(|answer| &answer.placement) {
        Ok(Placement::Skip) if is_owned => Fate::Recreated,
        Ok(Placement::Skip) => Fate::Skipped,
        Ok(placement) => Fate::Placed(placement.clone(), portable),
        Err(cause) => return Fate::Undecided(Some(cause.clone())),
    };
    rulings.answered.push(ruling);
    fate
}
