//! `trimtab driver diff`: plans a pass over new manifests as the host would, with dry runs for its writes.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::Serialize;
use trimtab_api::{Reason, StorageDriver, driver::Installed};
use trimtab_plan::{
    driver::{
        apply::{
            ApplyInputs, ServedKind, WantedObject,
            changes::{self, FieldChange},
            preview::Preview,
        },
        deletion, entry, install,
        manifests::{self, Manifest},
        prune,
    },
    effect::EffectError,
    inventory,
};
use trimtab_runtime::{
    discovery::Kinds, error::missing_rule, executor, fence::Fence, parsed, remote,
};

use super::{DiffArgs, proposal, view};
use crate::{connection::Connection, failure::Failure, output};

const TRIES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Change,
    Run,
    Delete,
    /// It leaves the inventory, and its object stays.
    Keep,
    Refused,
}

/// What would become of one object.
#[derive(Serialize)]
pub struct Difference {
    pub action: Action,
    /// Such as `DaemonSet kube-system/node`.
    pub object: String,
    pub message: String,
    pub fields: Vec<FieldChange>,
}

impl Difference {
    fn new(action: Action, entry: &Installed, message: impl Into<String>) -> Self {
        Self { action, object: entry::describe(entry), message: message.into(), fields: Vec::new() }
    }

    fn refused(entry: &Installed, error: &EffectError) -> Self {
        // The API server may quote the value that it refuses.
        if entry.kind == "Secret" {
            return Self::new(
                Action::Refused,
                entry,
                "the API server refuses it, in words that are hidden",
            );
        }
        Self::new(Action::Refused, entry, error.to_string())
    }
}

pub async fn run(args: DiffArgs, connection: &Connection) -> Result<(), Failure> {
    let (client, namespace) = connection.client()?;
    let listed = parsed::list_with_remains(
        &Api::<StorageDriver>::all(client.clone()),
        &ListParams::default(),
    )
    .await;
    let mut others = listed.map_err(Failure::cannot("list StorageDrivers"))?;
    let Some(position) = others.iter().position(|driver| driver.name_any() == args.name) else {
        return Err(Failure::failed(format!("there is no StorageDriver {}", args.name)));
    };
    let mut driver = others.swap_remove(position);
    let config_maps =
        with_the_rest(proposal::read(&args, &mut driver)?, &driver, &client, &namespace).await?;
    let status = driver.status.clone().unwrap_or_default();
    let read =
        manifests::read(&driver.spec, |name| config_maps.get(name)).map_err(Failure::bad_input)?;
    read.check_against(&status.related_objects).map_err(Failure::bad_input)?;

    let all_drivers: Vec<_> = others.iter().cloned().map(Arc::new).collect();
    let inputs = install::apply_inputs(&driver, &all_drivers, &status, &read.objects, &[]);
    let mut differences = Vec::new();
    for manifests in read.objects.chunk_by(|a, b| a.secret == b.secret) {
        let secret = manifests.first().and_then(|manifest| manifest.secret.as_deref());
        let mut cluster = Cluster::reached_by(secret, &client, &namespace).await?;
        for manifest in manifests {
            differences.extend(
                cluster.compare(&inputs, &status.related_objects, manifest, &read.objects).await?,
            );
        }
    }
    for entry in &status.related_objects {
        if !read.objects.iter().any(|manifest| manifest.describes(entry)) {
            differences.push(match deletion::why_spared(entry, &others) {
                Some(why) => Difference::new(Action::Keep, entry, why),
                None if prune::may_be_needed(entry) => Difference::new(
                    Action::Delete,
                    entry,
                    "unless the driver is in use and needs it",
                ),
                None => Difference::new(Action::Delete, entry, ""),
            });
        }
    }

    read.skipped.iter().for_each(|line| output::note(&format!("skipped {line}")));
    view::print(&differences, args.output)?;
    if differences.iter().any(|difference| difference.action == Action::Refused) {
        return Err(Failure::Shown);
    }
    Ok(())
}

/// Adds the driver's other ConfigMaps, as the cluster has them.
async fn with_the_rest(
    mut config_maps: BTreeMap<String, ConfigMap>,
    driver: &StorageDriver,
    client: &Client,
    namespace: &str,
) -> Result<BTreeMap<String, ConfigMap>, Failure> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    for name in manifests::config_map_names(&driver.spec) {
        if !config_maps.contains_key(name) {
            let found = api.get_opt(name).await;
            let found =
                found.map_err(Failure::cannot(format!("read the ConfigMap {namespace}/{name}")))?;
            config_maps.extend(found.map(|found| (name.to_owned(), found)));
        }
    }
    Ok(config_maps)
}

/// One of the driver's clusters.
struct Cluster {
    client: Client,
    kinds: Kinds,
}

impl Cluster {
    async fn reached_by(
        secret: Option<&str>,
        home: &Client,
        namespace: &str,
    ) -> Result<Self, Failure> {
        let Some(name) = secret else {
            return Ok(Self { client: home.clone(), kinds: Kinds::default() });
        };
        let place = format!("the Secret {namespace}/{name}");
        let secret = Api::<Secret>::namespaced(home.clone(), namespace).get(name).await;
        let secret = secret.map_err(Failure::cannot(format!("read {place}")))?;
        let connected = remote::connect(&secret, Fence::default());
        let cluster = connected.map_err(|why| Failure::failed(format!("{place} {why}")))?;
        Ok(Self { client: cluster.managed_fields_client, kinds: Kinds::default() })
    }

    /// None if the manifest would change nothing.
    async fn compare(
        &mut self,
        inputs: &ApplyInputs<'_>,
        recorded: &[Installed],
        manifest: &Manifest,
        all: &[Manifest],
    ) -> Result<Option<Difference>, Failure> {
        let has_its_crd = all.iter().any(|crd| crd.defines(manifest));
        let served =
            match self.kinds.require(&self.client, manifest.api_version(), manifest.kind()).await {
                Err(cause) if cause.reason == Reason::NotServed => {
                    let object = format!("{} {}", manifest.kind(), manifest.name());
                    let (action, message) = if has_its_crd || manifest.optional {
                        (Action::Create, "once its kind is served".into())
                    } else {
                        (Action::Refused, cause.message)
                    };
                    return Ok(Some(Difference { action, object, message, fields: Vec::new() }));
                }
                served => served?,
            };
        let api = served.api(self.client.clone(), Some(manifest.namespace()));
        let kind = ServedKind {
            resource: served.resource,
            is_namespaced: served.namespaced,
            watched: None,
        };
        let entry =
            inventory::carry_over(recorded, [install::new_entry(manifest, &kind)]).remove(0);
        let wanted = WantedObject::new(inputs, manifest, &kind, entry);
        // The cluster may have an older schema than the manifests. Any other refusal of the create, as
        // for a name that is taken or a namespace that is still to come, says nothing of the manifest.
        if !has_its_crd
            && let Err(error) = executor::dry_run(&self.client, &wanted.trial()).await
            && (error.code() == Some(400)
                || (error.code() == Some(422) && wanted.entry.uid.is_none()))
        {
            return Ok(Some(Difference::refused(&wanted.entry, &error)));
        }
        // A workload's status can change between the read and the dry run.
        for _ in 1..TRIES {
            if let Ok(difference) = self.try_out(&api, &wanted).await {
                return Ok(difference);
            }
        }
        self.try_out(&api, &wanted).await
    }

    async fn try_out(
        &self,
        api: &Api<DynamicObject>,
        wanted: &WantedObject<'_>,
    ) -> Result<Option<Difference>, Failure> {
        let (entry, name) = (&wanted.entry, entry::describe(&wanted.entry));
        let live = api.get_opt(&entry.object.name).await;
        let live = live.map_err(Failure::cannot(format!("read {name}")))?;
        let found = |action, message: &str| Ok(Some(Difference::new(action, entry, message)));
        let effect = match wanted.preview(live.as_ref()) {
            Preview::Unchanged => return Ok(None),
            Preview::Create => return found(Action::Create, ""),
            Preview::Run if live.is_some() => {
                return found(Action::Run, "it replaces the last one");
            }
            Preview::Run => return found(Action::Run, ""),
            Preview::Refused(cause) => return found(Action::Refused, &cause.message),
            Preview::Update(effect) => effect,
        };
        let written = match executor::dry_run(&self.client, &effect).await {
            Ok(done) => done.written,
            Err(error) if error.is_stale() || missing_rule(&error.to_string()).is_some() => {
                return Err(error.cause(&format!("try a change to {name}")).into());
            }
            Err(error) => return Ok(Some(Difference::refused(entry, &error))),
        };
        let fields =
            live.zip(written).map(|(old, new)| changes::between(&old, &new)).unwrap_or_default();
        if fields.is_empty() {
            return Ok(None);
        }
        Ok(Some(Difference { fields, ..Difference::new(Action::Change, entry, "") }))
    }
}
