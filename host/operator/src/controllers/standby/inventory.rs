//! What a standby holds, and whether it is active: one ConfigMap on the standby cluster.

use std::fmt;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Api, Client, ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_api::{Reason, standby::Claims};
use trimtab_engine::Digest;
use trimtab_plan::Cause;
use trimtab_runtime::{error::failure, executor::write};

use super::{OWNER, PART};

/// Of the inventory and of stashes. A release reads every format before its own.
pub const FORMAT: u32 = 1;
const KEY: &str = "inventory.json";

/// An object across clusters and versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub namespace: String,
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl Identity {
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn qualified_kind(&self) -> String {
        trimtab_decision::placement::qualified_kind(&self.group, &self.kind)
    }

    pub fn stash_name(&self) -> String {
        let Self { namespace, group, kind, name } = self;
        format!(
            "stash-{}",
            label(
                &format!("{kind}-{name}"),
                &serde_json::json!([namespace, group, kind, name]).to_string()
            )
        )
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.qualified_kind(), self.namespace, self.name)
    }
}

/// A legal label or name that begins like `readable` and is unique to `whole`.
fn label(readable: &str, whole: &str) -> String {
    let stem: String = readable
        .chars()
        .take(38)
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect();
    format!("{}-{}", stem.trim_matches('-'), Digest::of(whole.as_bytes()).short(24))
}

/// The value of the [`OWNER`] label. A Standby's name may be too long for one.
pub fn owner_label(standby: &str) -> String {
    if standby.len() <= 63 { standby.into() } else { label(standby, standby) }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    #[default]
    Copied,
    /// Never updated, and never deleted.
    Claim,
    Suspended,
    Stashed,
}

/// A field that differs while the object is dormant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub path: String,
    pub dormant: Value,
    /// None if the source has no such field.
    pub awake: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub identity: Identity,
    pub api_version: String,
    pub form: Form,
    /// Of the object on the standby: for a stash, its ConfigMap. None until it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Digests of what was applied and of the object it gave. While both match, nothing is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// What the stash may hold: one digest, or more while it is being replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub digests: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub switches: Vec<Switch>,
    /// A StatefulSet's: the prefix of each template's claims, and its ordinals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_claims: Option<(Vec<String>, std::ops::Range<i64>)>,
    /// A claim's owners, without UIDs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<OwnerReference>,
    /// No longer at the source, so never activated.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    /// Created by this activation, so not again if it has since finished or been deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unstashed: bool,
}

impl Entry {
    /// An object and its stash are two things on the standby.
    pub fn key(&self) -> (Identity, bool) {
        (self.identity.clone(), self.form == Form::Stashed)
    }

    /// The version, kind and name of what stands for it on the standby.
    pub fn body(&self) -> (&str, &str, String) {
        match self.form {
            Form::Stashed => ("v1", "ConfigMap", self.identity.stash_name()),
            _ => (&self.api_version, &self.identity.kind, self.identity.name.clone()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// The only state in which a source may write.
    #[default]
    Dormant,
    Active,
    Deactivating,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub format: u32,
    pub state: State,
    /// The UID of the source's kube-system namespace.
    pub source: String,
    pub claims: Claims,
    /// What the latest sync could not list.
    pub gaps: Vec<String>,
    pub entries: Vec<Entry>,
}

/// An inventory as it was last read or written. Writing fails if another has written since.
pub struct Ledger {
    api: Api<ConfigMap>,
    metadata: ObjectMeta,
    stored: Inventory,
}

impl Ledger {
    pub async fn open(client: &Client, namespace: &str, standby: &str) -> Result<Self, Cause> {
        let (api, owner) =
            (Api::<ConfigMap>::namespaced(client.clone(), namespace), owner_label(standby));
        let name = format!("trimtab-standby-{owner}");
        let Some(found) = api
            .get_opt(&name)
            .await
            .map_err(|error| failure("read the standby's inventory", &error))?
        else {
            let labels = [(OWNER.into(), owner), (PART.into(), "inventory".into())].into();
            return Ok(Self {
                api,
                metadata: ObjectMeta {
                    name: Some(name),
                    labels: Some(labels),
                    ..ObjectMeta::default()
                },
                stored: Inventory::default(),
            });
        };
        let unreadable = |why: String| {
            Cause::new(
                Reason::InventoryUnreadable,
                format!("the ConfigMap {namespace}/{name} on the standby {why}"),
            )
        };
        let text = found.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str);
        let stored: Inventory = serde_json::from_str(text)
            .map_err(|error| unreadable(format!("is damaged: {error}")))?;
        if stored.format != FORMAT {
            return Err(unreadable(format!(
                "has the format {}, and this release reads {FORMAT}",
                stored.format
            )));
        }
        Ok(Self { api, metadata: found.metadata, stored })
    }

    pub fn exists(&self) -> bool {
        self.metadata.uid.is_some()
    }

    pub fn get(&self) -> &Inventory {
        &self.stored
    }

    pub async fn save(&mut self, inventory: Inventory) -> kube::Result<()> {
        if inventory == self.stored {
            return Ok(());
        }
        let text = serde_json::to_string(&inventory).map_err(kube::Error::SerdeError)?;
        let config_map = ConfigMap {
            metadata: self.metadata.clone(),
            data: Some([(KEY.into(), text)].into()),
            ..ConfigMap::default()
        };
        let written = if self.exists() {
            self.api.replace(&config_map.name_any(), &write::post_params(), &config_map).await?
        } else {
            self.api.create(&write::post_params(), &config_map).await?
        };
        (self.metadata, self.stored) = (written.metadata, inventory);
        Ok(())
    }

    /// False once anyone else, such as an activation, has written it.
    pub async fn is_current(&self) -> kube::Result<bool> {
        let live =
            self.api.get_metadata_opt(self.metadata.name.as_deref().unwrap_or_default()).await?;
        Ok(live.and_then(|live| live.resource_version()) == self.metadata.resource_version)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn stash_names_are_legal_and_never_collide() {
        let long = "a".repeat(252);
        let identities = [
            ("a.test", "Db", "x"),
            ("b.test", "Db", "x"),
            ("", "Db-x", "y"),
            ("", "Db", "x-y"),
            ("", "Db", "x:y"),
            ("", "Db", &format!("{long}1")),
            ("", "Db", &format!("{long}2")),
        ];
        let name = |(group, kind, name): (&str, &str, &str)| {
            Identity {
                namespace: "n".into(),
                group: group.into(),
                kind: kind.into(),
                name: name.into(),
            }
            .stash_name()
        };
        let names = BTreeSet::from(identities.map(name));
        assert_eq!(names.len(), identities.len());
        assert!(names.iter().all(|name| name.len() <= 69
            && name.chars().all(|c| c == '-' || c.is_ascii_digit() || c.is_ascii_lowercase())));
    }
}
