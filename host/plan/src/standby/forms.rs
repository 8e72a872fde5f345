//! What stands in for a placed object on the standby: itself, itself switched off, or a stash.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_core::ResourceExt;
use serde_json::{Value, json};
use trimtab_api::{Reason, standby::Claims};
use trimtab_decision::placement::{Override, Placement};

use super::{
    DORMANT, OWNER,
    abridged::Abridged,
    dns,
    inventory::{Entry, FORMAT, Form, Switch},
    needs::{self, Need},
    parts, record_labels,
    source::Collected,
};
use crate::{
    Cause, config_map,
    fingerprint::Recipe,
    hash,
    json::{items, str_or_empty},
    object::{self, PVC_KIND},
};

/// The key of a stash under which the object is kept.
pub(super) const STASHED_OBJECT: &str = "object.json";

/// No part of an inventory could hold a few entries that are larger.
const MOST_ENTRY_BYTES: usize = 256 << 10;

/// What the standby should have for one object of the source.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Its entry, without anything that the inventory knows from earlier syncs.
    pub entry: Entry,
    /// What its stand-in is written from. It is None for a claim that something else provides.
    pub(super) recipe: Option<Recipe>,
    /// The object to write as its stand-in. It is None if there is none, or if that is `abridged`.
    pub(super) body: Option<Value>,
    pub(super) abridged: Option<Arc<Abridged>>,
    /// The object that its stash holds, if it has one.
    pub(super) stashed: Option<Value>,
    /// The cluster-scoped objects that it names.
    pub needs: Vec<Need>,
}

impl Wanted {
    /// False for a claim that something else provides. It has an entry, and nothing to write.
    pub fn has_stand_in(&self) -> bool {
        self.recipe.is_some()
    }

    /// Whether it must be [restored](super::abridged::Abridger::restore) before it can be written.
    pub fn is_abridged(&self) -> bool {
        self.abridged.is_some()
    }

    /// The digest of what its stash holds, or None if it is not stashed.
    pub fn stash_digest(&self) -> Option<&str> {
        self.entry.digests.first().map(String::as_str)
    }
}

/// What all the forms of one Standby depend on.
#[derive(Clone, Copy)]
pub(super) struct FormRules<'a> {
    /// The Standby's label.
    pub owner: &'a str,
    pub source_id: &'a str,
    pub claims: Claims,
}

/// Gives `portable`, which is `collected` without what binds it to the source, the form that
/// `placement` asks for. `all_claims` are the source's claims.
pub(super) fn wanted(
    collected: &Collected,
    placement: &Placement,
    mut portable: Value,
    all_claims: &[&Collected],
    FormRules { owner, source_id, claims }: FormRules,
) -> Result<Wanted, Cause> {
    if let Some(abridged) = &collected.abridged {
        return abridged.wanted(placement);
    }
    portable["metadata"]["labels"][OWNER] = owner.into();
    let mut entry = Entry {
        identity: collected.identity.clone(),
        api_version: str_or_empty(&portable["apiVersion"]).into(),
        ..Entry::default()
    };
    let needs = needs::of(&entry.identity, &portable);
    if entry.identity.is("apps", "StatefulSet") {
        entry.template_claims = Some(template_claims(&portable));
    }
    let wanted = match placement {
        _ if entry.identity.is("", PVC_KIND) => claim(entry, portable, collected, claims),
        Placement::Stash => stash(entry, portable, &owned_claims(collected, all_claims), owner)?,
        Placement::Suspend(overrides) => copy(entry, portable, overrides.clone())?,
        Placement::Copy | Placement::Skip => copy(entry, portable, Vec::new())?,
    };
    if parts::to_json(&wanted.entry).len() > MOST_ENTRY_BYTES {
        let message = "the values that activation would give back to it take more than 256 KiB";
        return Err(Cause::new(Reason::TooLarge, message));
    }
    // The source's ID salts it, because a body may hold the values of a Secret.
    let recipe = wanted.body.as_ref().map(|body| Recipe::of(&format!("{source_id} {body}")));
    Ok(Wanted { needs, recipe, ..wanted })
}

/// A claim has one form, however the plugin placed it.
fn claim(mut entry: Entry, portable: Value, collected: &Collected, claims: Claims) -> Wanted {
    let without_uid =
        |owner: &OwnerReference| OwnerReference { uid: String::new(), ..owner.clone() };
    entry.form = Form::Claim;
    entry.owners = collected.object.owner_references().iter().map(without_uid).collect();
    let body = match claims {
        Claims::Empty => Some(portable),
        Claims::Wait => None,
    };
    Wanted { entry, body, ..Wanted::default() }
}

/// The object itself, which counts as suspended if anything in it is overridden or withheld.
fn copy(mut entry: Entry, awake: Value, mut overrides: Vec<Override>) -> Result<Wanted, Cause> {
    // Scaling a set to zero must not delete its claims. This comes last, so no plugin can undo it.
    if entry.identity.is("apps", "StatefulSet") {
        overrides.push(Override { path: object::RETENTION.into(), value: object::retain().into() });
    }
    let mut dormant = awake.clone();
    for change in overrides {
        change
            .apply(&mut dormant)
            .map_err(|violation| Cause::new(Reason::AnswerRejected, violation.to_string()))?;
        entry.switches.push(Switch {
            dormant: dormant.pointer(&change.path).cloned().unwrap_or_default(),
            awake: awake.pointer(&change.path).cloned(),
            path: change.path,
        });
    }
    entry.withheld = dns::withhold(&mut dormant);
    if !entry.switches.is_empty() || !entry.withheld.is_empty() {
        entry.form = Form::Suspended;
        dormant["metadata"]["annotations"][DORMANT] = "true".into();
    }
    Ok(Wanted { entry, body: Some(dormant), ..Wanted::default() })
}

fn template_claims(set: &Value) -> (Vec<String>, Range<i64>) {
    let (spec, name) = (&set["spec"], str_or_empty(&set["metadata"]["name"]));
    let prefixes = items(&spec["volumeClaimTemplates"])
        .map(|template| format!("{}-{name}-", str_or_empty(&template["metadata"]["name"])));
    let first = spec["ordinals"]["start"].as_i64().unwrap_or(0);
    (prefixes.collect(), first..first + spec["replicas"].as_i64().unwrap_or(1))
}

/// The names of the `claims` that `owner` owns.
fn owned_claims<'a>(owner: &Collected, claims: &[&'a Collected]) -> Vec<&'a str> {
    let uid = owner.object.metadata.uid.as_ref();
    let is_owned = |claim: &&Collected| {
        claim.object.owner_references().iter().any(|reference| Some(&reference.uid) == uid)
    };
    claims.iter().copied().filter(is_owned).map(|claim| claim.identity.name.as_str()).collect()
}

fn stash(mut entry: Entry, object: Value, claims: &[&str], owner: &str) -> Result<Wanted, Cause> {
    let text = object.to_string();
    entry.form = Form::Stashed;
    entry.stashed_replicas = object["spec"]["replicas"].as_i64();
    entry.digests = vec![hash::digest(&text)];
    let data = BTreeMap::from([
        ("format", FORMAT.to_string()),
        ("identity.json", json!(entry.identity).to_string()),
        ("claims.json", json!(claims).to_string()),
        (STASHED_OBJECT, text),
    ]);
    let size: usize = data.iter().map(|(key, value)| key.len() + value.len()).sum();
    if size > config_map::MOST_BYTES {
        let message = format!(
            "its stash would be too large, at {size} bytes where a ConfigMap holds 1 MiB; \
             any earlier stash is kept"
        );
        return Err(Cause::new(Reason::TooLarge, message));
    }
    let metadata = json!({
        "name": entry.identity.stash_name(),
        "namespace": entry.identity.namespace,
        "labels": record_labels(owner, "stash"),
    });
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    Ok(Wanted { entry, body: Some(body), stashed: Some(object), ..Wanted::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::standby::inventory::Identity;

    #[test]
    fn no_plugin_makes_a_dormant_set_delete_its_claims() {
        let identity =
            Identity { group: "apps".into(), kind: "StatefulSet".into(), ..Identity::default() };
        let set = json!({"metadata": {}, "spec": {"replicas": 3}});
        let collected = Collected::whole(identity, serde_json::from_value(set.clone()).unwrap());
        let overrides = [
            ("/spec/replicas", json!(0)),
            ("/spec/persistentVolumeClaimRetentionPolicy/whenScaled", json!("Delete")),
            ("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", json!("Delete")),
        ];
        let overrides =
            overrides.map(|(path, value)| Override { path: path.into(), value: value.into() });
        let placement = Placement::Suspend(overrides.into());
        let rules = FormRules { owner: "s", source_id: "source", claims: Claims::Wait };
        let body = wanted(&collected, &placement, set, &[], rules).unwrap().body.unwrap();
        assert_eq!(
            body["spec"]["persistentVolumeClaimRetentionPolicy"],
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
        );
    }
}
