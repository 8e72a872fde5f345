//! `rollout list`: one line for each rollout.

use std::collections::BTreeMap;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::Serialize;
use trimtab_api::{BatchRollout, Reason, find_condition, rollout::Phase};
use trimtab_operator::{
    cluster::{
        self,
        parsed::{self, Listed, Unreadable},
        write::Object,
    },
    rollout::workload::Workload,
};
use trimtab_plan::rollout::daemon_set::DaemonSet;

use super::{
    facts,
    read::{self, Images, SetLookup, Snapshot},
};
use crate::{
    failure::{Failure, is_forbidden},
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// List those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// json also has the revisions and the messages
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

/// What is shown of one rollout. A field is None if it is not known.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    namespace: String,
    name: String,
    stateful_set: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    daemon_set: Option<String>,
    phase: Option<Phase>,
    ready: bool,
    reason: String,
    message: String,
    revision: Option<String>,
    images: Images,
    replicas: Option<i32>,
    updated_available: Option<i32>,
    available_replicas: Option<i32>,
}

pub async fn run(args: Args, client: &Client) -> Result<(), Failure> {
    let namespace = client.default_namespace();
    let mut is_everywhere = args.all_namespaces;
    let mut listed = list::<BatchRollout>(client, is_everywhere).await;
    if is_everywhere && listed.as_ref().is_err_and(is_forbidden) {
        output::note(&format!("note: you may not list every namespace; trying {namespace} alone"));
        is_everywhere = false;
        listed = list(client, is_everywhere).await;
    }
    let rollouts = listed.map_err(|error| match cluster::status_code(&error) {
        Some(404) => Failure::crds_missing(),
        _ => Failure::cannot("list batchrollouts")(error),
    })?;

    // Only the workloads can tell that a status has missed a new template.
    let sets = list::<Workload>(client, is_everywhere).await;
    let sets = sets.inspect_err(|error| read::note_unread("the StatefulSets", error)).ok();
    let daemon_sets = daemon_sets(client, is_everywhere, &rollouts).await;
    let daemon_sets = daemon_sets.inspect_err(|error| read::note_unread("the DaemonSets", error));
    let rows = rows(rollouts, sets, daemon_sets.ok().flatten());
    if args.output == Format::Json {
        return output::json(&rows);
    }
    if rows.is_empty() {
        let place = if is_everywhere { "any namespace" } else { namespace };
        output::note(&format!("there is no BatchRollout in {place}"));
        return Ok(());
    }
    let heading = ["NAME", "PHASE", "UPDATED", "AVAILABLE", "REASON", "IMAGES"].map(String::from);
    let lines = rows.iter().map(|row| row.cells(args.all_namespaces));
    output::table([heading].into_iter().chain(lines))
}

/// Why each of `rollouts` whose status is out of date is so, by namespace and name.
pub async fn out_of_date(
    client: &Client,
    is_everywhere: bool,
    rollouts: Vec<BatchRollout>,
) -> BTreeMap<(String, String), String> {
    let rollouts = Listed { readable: rollouts, unreadable: Vec::new(), continue_token: None };
    let daemon_sets = daemon_sets(client, is_everywhere, &rollouts).await.ok().flatten();
    let rows = rows(rollouts, list(client, is_everywhere).await.ok(), daemon_sets).into_iter();
    let stale = rows.filter(|row| row.reason == crate::status::NOT_OBSERVED);
    stale.map(|row| ((row.namespace, row.name), row.message)).collect()
}

async fn list<K>(client: &Client, is_everywhere: bool) -> kube::Result<Listed<K>>
where
    K: Object + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let client = client.clone();
    let api = if is_everywhere { Api::all(client) } else { Api::default_namespaced(client) };
    parsed::list(&api, &ListParams::default()).await
}

/// They are listed only if some rollout governs one.
async fn daemon_sets(
    client: &Client,
    is_everywhere: bool,
    rollouts: &Listed<BatchRollout>,
) -> kube::Result<Option<Listed<DaemonSet>>> {
    if rollouts.readable.iter().all(|rollout| rollout.spec.daemon_set.is_none()) {
        return Ok(None);
    }
    list(client, is_everywhere).await.map(Some)
}

/// Finds the rollout's workload among `sets`, which are None if they could not be listed.
fn look_up<K: Object>(
    rollout: &BatchRollout,
    sets: Option<&Listed<K>>,
    convert: impl Fn(&K) -> Workload,
) -> SetLookup {
    let (namespace, name) = (rollout.namespace().unwrap_or_default(), rollout.spec.workload().1);
    let Some(sets) = sets else { return SetLookup::Unknown };
    if sets.unreadable.iter().any(|set| set.is_named(&namespace, name)) {
        return SetLookup::Unknown;
    }
    let is_named = |set: &&K| {
        set.meta().name.as_deref() == Some(name)
            && set.meta().namespace == rollout.metadata.namespace
    };
    sets.readable.iter().find(is_named).map(convert).into()
}

/// The rows by namespace and name.
fn rows(
    rollouts: Listed<BatchRollout>,
    sets: Option<Listed<Workload>>,
    daemon_sets: Option<Listed<DaemonSet>>,
) -> Vec<Row> {
    let mut rows: Vec<_> = rollouts.unreadable.iter().map(|odd| Row::unreadable(odd)).collect();
    for rollout in rollouts.readable {
        let set = if rollout.spec.daemon_set.is_some() {
            look_up(&rollout, daemon_sets.as_ref(), |set| read::daemon_set_of(&rollout, set))
        } else {
            look_up(&rollout, sets.as_ref(), Workload::clone)
        };
        rows.push(Row::of(&Snapshot { rollout, set, pods: None }));
    }
    rows.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    rows
}

impl Row {
    pub fn of(snapshot: &Snapshot) -> Self {
        let rollout = &snapshot.rollout;
        let mut row = Self {
            namespace: rollout.namespace().unwrap_or_default(),
            name: rollout.name_any(),
            stateful_set: Some(rollout.spec.stateful_set.clone()).filter(|name| !name.is_empty()),
            daemon_set: rollout.spec.daemon_set.clone(),
            images: facts::wanted(snapshot).1,
            ..Self::default()
        };
        let seen = rollout.status.as_ref().filter(|status| status.observed_generation.is_some());
        if let Some(status) = seen {
            row.phase = Some(status.phase);
            row.revision = status.revision.clone();
            row.replicas = Some(status.replicas);
            row.updated_available = Some(status.updated_available);
            row.available_replicas = status.available_replicas;
        }
        if let Some(why) = snapshot.why_out_of_date() {
            (row.reason, row.message) = (crate::status::NOT_OBSERVED.into(), why.into());
        } else if let Some(ready) =
            seen.and_then(|status| find_condition(&status.conditions, "Ready"))
        {
            row.ready = ready.status == "True";
            (row.reason, row.message) = (ready.reason.clone(), ready.message.clone());
        }
        row
    }

    fn unreadable(rollout: &Unreadable<BatchRollout>) -> Self {
        Self {
            namespace: rollout.metadata.namespace.clone().unwrap_or_default(),
            name: rollout.metadata.name.clone().unwrap_or_default(),
            reason: Reason::Unreadable.to_string(),
            message: rollout.fault.clone(),
            ..Self::default()
        }
    }

    pub fn cells(&self, with_namespace: bool) -> [String; 6] {
        let share = |pods: Option<i32>| match (pods, self.replicas) {
            (Some(pods), Some(replicas)) => format!("{pods}/{replicas}"),
            _ => "-".into(),
        };
        let Self { namespace, name, .. } = self;
        [
            if with_namespace { format!("{namespace}/{name}") } else { name.clone() },
            self.phase.map_or("-".into(), |phase| format!("{phase:?}")),
            share(self.updated_available),
            share(self.available_replicas),
            self.reason.clone(),
            facts::images_in_words(&self.images),
        ]
    }
}
