//! The ConfigMap on the standby that holds an inventory.

use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::ObjectMeta;
use trimtab_api::Reason;

use super::{
    OWNER, PART,
    inventory::{FORMAT, Inventory, owner_label},
};
use crate::{Cause, Effect, effect::Done};

const KEY: &str = "inventory.json";

/// An inventory as it was last read or written. Saving fails if anyone else has written since.
#[derive(Clone, Debug)]
pub struct StoredInventory {
    metadata: ObjectMeta,
    inventory: Inventory,
}

impl StoredInventory {
    /// The name of the ConfigMap for the Standby of this name.
    pub fn name_for(standby: &str) -> String {
        format!("trimtab-standby-{}", owner_label(standby))
    }

    /// Reads what was `found` in the host's `namespace`. With no ConfigMap, the inventory is empty
    /// and dormant.
    pub fn parse(namespace: &str, standby: &str, found: Option<ConfigMap>) -> Result<Self, Cause> {
        let name = Self::name_for(standby);
        let Some(found) = found else {
            let labels = [(OWNER.into(), owner_label(standby)), (PART.into(), "inventory".into())];
            let metadata = ObjectMeta {
                name: Some(name),
                namespace: Some(namespace.into()),
                labels: Some(labels.into()),
                ..ObjectMeta::default()
            };
            return Ok(Self { metadata, inventory: Inventory::default() });
        };

        let unreadable = |why: String| {
            let message = format!("the ConfigMap {namespace}/{name} on the standby {why}");
            Cause::new(Reason::InventoryUnreadable, message)
        };
        let text = found.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str);
        let inventory: Inventory = serde_json::from_str(text)
            .map_err(|error| unreadable(format!("is damaged: {error}")))?;
        if inventory.format != FORMAT {
            let why =
                format!("has the format {}, and this release reads {FORMAT}", inventory.format);
            return Err(unreadable(why));
        }
        Ok(Self { metadata: found.metadata, inventory })
    }

    pub fn exists(&self) -> bool {
        self.metadata.uid.is_some()
    }

    /// The metadata of the ConfigMap.
    pub fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// The write that stores `inventory`, or None if it is stored already.
    pub fn plan_save(&self, inventory: &Inventory) -> Option<Effect> {
        if *inventory == self.inventory {
            return None;
        }
        // Going through a `Value` would sort the fields, and so change the stored text.
        let text = serde_json::to_string(inventory).expect("every key in an inventory is a string");
        let config_map = ConfigMap {
            metadata: self.metadata.clone(),
            data: Some([(KEY.into(), text)].into()),
            ..ConfigMap::default()
        };
        Some(if self.exists() { Effect::replace(&config_map) } else { Effect::create(&config_map) })
    }

    /// Takes note that the write from [`Self::plan_save`] went through.
    pub fn record_save(&mut self, inventory: Inventory, done: Done) {
        if let Some(written) = done.written {
            *self = Self { metadata: written.metadata, inventory };
        }
    }

    /// Fails if anyone else, such as an activation, has written the ConfigMap. `live_version` is the
    /// resourceVersion that it has now.
    ///
    /// A sync asks this after it has read an object and before it writes it. Activation marks the
    /// inventory first, so either the mark is seen here or the object's resourceVersion has moved.
    pub fn check_unchanged(&self, live_version: Option<&str>) -> Result<(), Cause> {
        if live_version == self.metadata.resource_version.as_deref() {
            return Ok(());
        }
        let message = "something else wrote the standby's inventory during the sync";
        Err(Cause::new(Reason::InventoryChanged, message))
    }
}
