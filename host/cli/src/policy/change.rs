//! An edited policy: printed for Git, or written and then followed until the host has answered.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, ObjectMeta},
};
use serde_json::{Value, json};
use trimtab_api::{DecisionPolicy, current_condition};
use trimtab_operator::{
    cluster::{self, LAST_APPLIED, write},
    duration,
};
use trimtab_plan::policy::trial::Slot;

use super::{carriers, scope};
use crate::{connection::Connection, failure::Failure, follow, output};

#[derive(clap::Args)]
pub struct Delivery {
    /// Print the manifests, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// How to print them
    #[arg(short, long, value_name = "FORMAT", value_parser = ["yaml", "json"], requires = "dry_run")]
    output: Option<String>,
    /// How long to wait for the host's verdict. 0 does not wait
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
}

pub struct Change {
    /// The policy as it was read, with its new spec.
    pub policy: DecisionPolicy,
    /// The ConfigMaps that carry its plugin, if that is new to the cluster.
    pub carriers: Vec<ConfigMap>,
    pub awaits_candidate: bool,
    /// The digest of the plugin that should become active.
    pub digest: Option<String>,
    /// Says which subjects the policy gains or loses.
    pub reach: Option<String>,
}

impl Change {
    pub async fn deliver(
        &mut self,
        delivery: &Delivery,
        connection: &Connection,
    ) -> Result<(), Failure> {
        if delivery.dry_run {
            self.carriers.iter_mut().for_each(|carrier| {
                carrier.metadata.namespace = Some(connection.host_namespace().into())
            });
            self.note_reach();
            return self.print(delivery.output.as_deref() == Some("json"));
        }
        let (client, namespace) = connection.client()?;
        if self.policy.uid().is_none() && !self.policy.spec.mode.decides() {
            scope::check_mode_is_kept(&Api::all(client.clone()), &self.policy).await?;
        }
        carriers::store(&client, &namespace, &self.carriers).await?;
        let written = self.write(Api::all(client.clone())).await?;
        // Until the policy named them, another run's --prune could have deleted them.
        carriers::put_back_deleted(&client, &namespace, &self.carriers).await?;
        self.note_reach();
        if delivery.timeout.is_zero() {
            return output::result(&format!("{}: written", written.name_any()));
        }
        let verdict = self.verdict(client.clone(), &written);
        match tokio::time::timeout(delivery.timeout, verdict).await {
            Ok(verdict) => verdict,
            Err(_) if self.is_on_trial(client).await => Err(Failure::failed(
                "the policy is written, and a host is still compiling or trying its plugin; `trimtab status` will show the outcome",
            )),
            Err(_) => Err(Failure::failed(
                "the policy is written, but no host has answered; is one running?",
            )),
        }
    }

    async fn is_on_trial(&self, client: Client) -> bool {
        let (api, name) = (Api::<DecisionPolicy>::all(client), self.policy.name_any());
        // The user's time is up, so an API server that does not answer gets little more.
        let read = tokio::time::timeout(Duration::from_secs(5), api.get(&name)).await;
        let Ok(Ok(live)) = read else { return false };
        let slot = if self.awaits_candidate { Slot::Candidate } else { Slot::Active };
        let conditions = live.status.unwrap_or_default().conditions;
        current_condition(&conditions, slot.condition(), &live.metadata).is_some()
    }

    /// Deletes the policy's ConfigMaps that nothing names, or in a dry run says which those would be.
    pub async fn prune(&self, delivery: &Delivery, connection: &Connection) -> Result<(), Failure> {
        let (client, namespace) = connection.client()?;
        for carrier in carriers::unused(&client, &namespace, &self.policy, delivery.dry_run).await?
        {
            let place = format!("the ConfigMap {namespace}/{}", carrier.name_any());
            if delivery.dry_run {
                output::note(&format!("would prune {place}"));
            } else {
                carriers::delete(&client, &carrier).await?;
                output::note(&format!("pruned {place}"));
            }
        }
        Ok(())
    }

    fn note_reach(&self) {
        if let Some(line) = &self.reach {
            output::note(line);
        }
    }

    fn print(&self, as_json: bool) -> Result<(), Failure> {
        let ObjectMeta { name, labels, mut annotations, .. } = self.policy.metadata.clone();
        annotations.iter_mut().for_each(|all| drop(all.remove(LAST_APPLIED)));
        let metadata = ObjectMeta {
            name,
            labels,
            annotations: annotations.filter(|all| !all.is_empty()),
            ..ObjectMeta::default()
        };
        let policy = DecisionPolicy { metadata, spec: self.policy.spec.clone(), status: None };
        let items: Vec<Value> =
            self.carriers.iter().map(|carrier| json!(carrier)).chain([json!(policy)]).collect();
        if as_json {
            return output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
        }
        output::yaml(&items)
    }

    /// A status written meanwhile is no conflict; another spec is.
    async fn write(&self, api: Api<DecisionPolicy>) -> Result<DecisionPolicy, Failure> {
        let (mut policy, name) = (self.policy.clone(), self.policy.name_any());
        loop {
            let written = match policy.resource_version() {
                Some(_) => api.replace(&name, &write::post_params(), &policy).await,
                None if policy.spec.mode.decides() => {
                    api.create(&write::post_params(), &policy).await
                }
                None => create_strictly(api.clone().into_client(), &policy).await,
            };
            match written.as_ref().err().and_then(cluster::status_code) {
                Some(409) => {}
                Some(404) if policy.uid().is_none() => return Err(Failure::crds_missing()),
                _ => return written.map_err(Failure::cannot(format!("write the policy {name}"))),
            }
            let live =
                api.get(&name).await.map_err(Failure::cannot(format!("read the policy {name}")))?;
            if (live.uid(), live.metadata.generation) != (policy.uid(), policy.metadata.generation)
            {
                return Err(Failure::failed(format!(
                    "the policy {name} was edited meanwhile; look at it, and try again"
                )));
            }
            policy.metadata = live.metadata;
        }
    }

    async fn verdict(&self, client: Client, written: &DecisionPolicy) -> Result<(), Failure> {
        let name = written.name_any();
        let api = Api::<DecisionPolicy>::all(client);
        loop {
            let live = follow::next(&name, async || api.get_opt(&name).await).await?;
            let live = live.filter(|live| live.uid() == written.uid()).ok_or_else(|| {
                Failure::failed(format!("the policy {name} was written, and has been deleted"))
            })?;
            if live.metadata.generation > written.metadata.generation {
                return Err(Failure::failed(format!(
                    "the policy {name} was written, and has been edited again"
                )));
            }
            let status = live.status.unwrap_or_default();
            let type_ = if self.awaits_candidate { "CandidateReady" } else { "Ready" };
            let Some(said) = current_condition(&status.conditions, type_, &written.metadata) else {
                continue;
            };
            let active = status.active.map(|active| active.digest);
            return match &self.digest {
                _ if said.status != "True" => {
                    Err(Failure::failed(format!("{name}: {}: {}", said.reason, said.message)))
                }
                Some(wanted) if active.as_ref() != Some(wanted) => Err(Failure::failed(format!(
                    "{name}: {}, but its source no longer has {wanted}",
                    said.message
                ))),
                _ => output::result(&trimtab_decision::text::printable(&format!(
                    "{name}: {}: {}",
                    said.reason, said.message
                ))),
            };
        }
    }
}

/// Fails where a plain create would drop a field. While a CRD is being upgraded, the dry run may have
/// reached an API server that knows `mode`, and this request one that does not.
async fn create_strictly(client: Client, policy: &DecisionPolicy) -> kube::Result<DecisionPolicy> {
    let api = Api::all_with(client, &ApiResource::erase::<DecisionPolicy>(&()));
    let created = write::put_strictly(&api, &json!(policy), false).await?;
    serde_json::from_value(json!(created)).map_err(kube::Error::SerdeError)
}
