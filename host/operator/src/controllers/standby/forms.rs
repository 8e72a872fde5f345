//! What stands for a placed object on the standby: itself, itself switched off, or a stash. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use serde_json::{Value, json};
use trimtab_api::{Reason, standby::Claims};
use trimtab_decision::placement::{Override, Placement};
use trimtab_engine::Digest;
use trimtab_plan::{
    Cause,
    json::{items, word},
};
use trimtab_policy::config_map;

use super::{
    DORMANT, OWNER, PART,
    collect::Collected,
    inventory::{Entry, FORMAT, Form, Switch},
};

pub const STASHED_OBJECT: &str = "object.json";

pub struct Wanted {
    pub entry: Entry,
    /// None for a claim that something else must provide.
    pub body: Option<Value>,
    /// What a stash holds.
    pub stashed: Option<Value>,
}

/// `all` are the source's objects, for the claims that this one owns.
pub fn wanted(
    collected: &Collected,
    placement: &Placement,
    mut object: Value,
    all: &[Collected],
    owner: &str,
    policy: Claims,
) -> Result<Wanted, Cause> {
    let identity = collected.identity.clone();
    let is_set = identity.is("apps", "StatefulSet");
    object["metadata"]["labels"][OWNER] = owner.into();
    let mut entry = Entry {
        api_version: word(&object["apiVersion"]).into(),
        template_claims: is_set.then(|| template_claims(&object)),
        identity,
        ..Entry::default()
    };

    let overrides = match placement {
        _ if entry.identity.is("", trimtab_plan::object::CLAIM) => {
            let owners = collected
                .object
                .owner_references()
                .iter()
                .map(|owner| OwnerReference { uid: String::new(), ..owner.clone() });
            (entry.form, entry.owners) = (Form::Claim, owners.collect());
            return Ok(Wanted {
                entry,
                body: (policy == Claims::Empty).then_some(object),
                stashed: None,
            });
        }
        Placement::Stash => return stash(entry, object, collected, all, owner),
        Placement::Suspend(overrides) => overrides.as_slice(),
        Placement::Copy | Placement::Skip => &[],
    };
    // Last, so that no plugin can undo it: scaling a set to zero must not delete its claims.
    let retain = is_set.then(|| Override {
        path: trimtab_plan::object::RETENTION.into(),
        value: trimtab_plan::object::retain().into(),
    });
    let running = object.clone();
    for change in overrides.iter().chain(&retain) {
        change
            .apply(&mut object)
            .map_err(|violation| Cause::new(Reason::AnswerRejected, violation.to_string()))?;
        let [dormant, awake] = [&object, &running].map(|form| form.pointer(&change.path).cloned());
        entry.switches.push(Switch {
            path: change.path.clone(),
            dormant: dormant.unwrap_or_default(),
            awake,
        });
    }
    if !entry.switches.is_empty() {
        entry.form = Form::Suspended;
        object["metadata"]["annotations"][DORMANT] = "true".into();
    }
    Ok(Wanted { entry, body: Some(object), stashed: None })
}

fn template_claims(set: &Value) -> (Vec<String>, std::ops::Range<i64>) {
    let (spec, name) = (&set["spec"], word(&set["metadata"]["name"]));
    let prefixes = items(&spec["volumeClaimTemplates"])
        .map(|template| format!("{}-{name}-", word(&template["metadata"]["name"])));
    let first = spec["ordinals"]["start"].as_i64().unwrap_or(0);
    (prefixes.collect(), first..first + spec["replicas"].as_i64().unwrap_or(1))
}

fn stash(
    mut entry: Entry,
    object: Value,
    collected: &Collected,
    all: &[Collected],
    owner: &str,
) -> Result<Wanted, Cause> {
    let is_owned = |other: &&Collected| {
        other
            .object
            .owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) == collected.object.metadata.uid.as_ref())
    };
    let owned_claims = all
        .iter()
        .filter(|other| other.identity.is("", trimtab_plan::object::CLAIM))
        .filter(is_owned)
        .map(|claim| &claim.identity.name);
    let text = object.to_string();
    (entry.form, entry.digests) = (Form::Stashed, vec![Digest::of(text.as_bytes()).to_string()]);
    let data = json!({
        "format": FORMAT.to_string(),
        "identity.json": json!(entry.identity).to_string(),
        "claims.json": json!(Vec::from_iter(owned_claims)).to_string(),
        STASHED_OBJECT: text,
    });
    let size: usize = data
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| key.len() + word(value).len())
        .sum();
    if size > config_map::MOST_BYTES {
        return Err(Cause::new(
            Reason::TooLarge,
            format!(
                "its stash would be too large, at {size} bytes where a ConfigMap holds 1 MiB; any earlier stash is kept"
            ),
        ));
    }
    let metadata = json!({"name": entry.identity.stash_name(), "namespace": entry.identity.namespace, "labels": {OWNER: owner, PART: "stash"}});
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    Ok(Wanted { entry, body: Some(body), stashed: Some(object) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::standby::inventory::Identity;

    #[test]
    fn no_plugin_makes_a_dormant_set_delete_its_claims() {
        let identity =
            Identity { group: "apps".into(), kind: "StatefulSet".into(), ..Identity::default() };
        let set = json!({"metadata": {}, "spec": {"replicas": 3}});
        let collected =
            Collected { identity, object: serde_json::from_value(set.clone()).unwrap() };
        let overrides = [
            ("/spec/replicas", json!(0)),
            ("/spec/persistentVolumeClaimRetentionPolicy/whenScaled", json!("Delete")),
            ("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", json!("Delete")),
        ];
        let overrides =
            overrides.map(|(path, value)| Override { path: path.into(), value: value.into() });
        let placement = Placement::Suspend(overrides.into());
        let body =
            wanted(&collected, &placement, set, &[], "s", Claims::Wait).unwrap().body.unwrap();
        assert_eq!(
            body["spec"]["persistentVolumeClaimRetentionPolicy"],
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
        );
    }
}
