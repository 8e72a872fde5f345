//! `trimtab policy`: each command works out a [`Change`], and then prints it or makes it.

mod carriers;
mod change;
mod reach;
mod scope;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use serde_json::{Map, Value};
use trimtab_api::{
    DecisionPolicy,
    policy::{Candidate, LoadedRevision, PolicySpec, RevisionSpec},
};
use trimtab_engine::{Digest, PluginRef};
use trimtab_operator::policy::limits;
use trimtab_policy::read_copy;

use self::{
    change::{Change, Delivery},
    scope::Scope,
};
use crate::{connection::Connection, failure::Failure, input};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put a plugin into a policy, creating the policy if need be, and wait until it is active
    Apply(Box<ApplyArgs>),
    /// Make the candidate the policy's plugin
    #[command(after_help = "Example:\n  trimtab policy promote databases --dry-run -o yaml")]
    Promote(Named),
    /// Go back to the previous revision or, if the spec's is not active, to the one that is
    #[command(after_help = "Example:\n  trimtab policy rollback databases")]
    Rollback(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The DecisionPolicy
    #[arg(value_parser = input::object_name)]
    name: String,
    #[command(flatten)]
    delivery: Delivery,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  trimtab policy apply databases --plugin canary.wasm --settings '{\"soakSeconds\": 300}'\n  \
    trimtab policy apply databases --plugin next.wasm --candidate --percent 10\n  \
    trimtab policy apply soak --plugin builtin:soak --settings '{\"seconds\": 300}' --mode Guard --namespace-selector env=prod"
)]
pub struct ApplyArgs {
    #[command(flatten)]
    named: Named,
    /// A file, which goes into ConfigMaps, or any other plugin reference
    #[arg(long, value_name = "REF", value_parser = PluginRef::from_argument)]
    plugin: PluginRef,
    /// JSON, or @FILE [default: those that the policy has]
    #[arg(long, value_name = "JSON")]
    settings: Option<String>,
    /// Refuse a plugin that makes another decision. A new policy with builtin:cel needs it
    #[arg(long)]
    decision: Option<trimtab_decision::DecisionKind>,
    #[command(flatten)]
    scope: Scope,
    /// Make it the candidate, and leave the active plugin alone
    #[arg(long)]
    candidate: bool,
    /// The share of subjects that follow the candidate
    #[arg(long, requires = "candidate", default_value_t = 0, value_parser = clap::value_parser!(i32).range(0..=100))]
    percent: i32,
    /// Then delete the ConfigMaps that were made for this policy, and that no policy names
    #[arg(long)]
    prune: bool,
}

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    let prunes = matches!(&command, Command::Apply(args) if args.prune);
    let (mut change, delivery) = match command {
        Command::Apply(args) => (apply(&args, connection).await?, args.named.delivery),
        Command::Promote(Named { name, delivery }) => {
            (promote(existing(&name, connection).await?)?, delivery)
        }
        Command::Rollback(Named { name, delivery }) => {
            (rollback(existing(&name, connection).await?, connection).await?, delivery)
        }
    };
    change.deliver(&delivery, connection).await?;
    if prunes {
        change.prune(&delivery, connection).await?;
    }
    Ok(())
}

async fn find(name: &str, client: Client) -> Result<Option<DecisionPolicy>, Failure> {
    let found = trimtab_operator::cluster::parsed::get_opt(&Api::all(client), name).await;
    found.map_err(Failure::cannot(format!("read the policy {name}")))
}

async fn existing(name: &str, connection: &Connection) -> Result<DecisionPolicy, Failure> {
    let found = find(name, connection.client()?.0).await?;
    found.ok_or_else(|| Failure::failed(format!("there is no DecisionPolicy {name}")))
}

async fn apply(args: &ApplyArgs, connection: &Connection) -> Result<Change, Failure> {
    let name = &args.named.name;
    let (bytes, manifest) = match &args.plugin {
        PluginRef::Oci(artifact) => input::pull(artifact, None, connection)
            .await
            .map(|pulled| (pulled.bytes, Some(pulled.manifest)))?,
        other => (input::plugin_bytes(other, connection).await?, None),
    };
    let plugin = input::load(&args.plugin, &bytes)?;
    let client = match connection.client() {
        Ok((client, _)) => Some(client),
        // With no cluster at all, manifests can still be written for Git.
        Err(_) if args.named.delivery.dry_run && !connection.names_a_kubeconfig() => None,
        Err(failure) => return Err(failure),
    };
    let found = match &client {
        Some(client) => find(name, client.clone()).await?,
        None => None,
    };
    if args.candidate && found.is_none() {
        return Err(Failure::failed(format!(
            "there is no DecisionPolicy {name} to give a candidate"
        )));
    }
    let present = found.as_ref().map(|policy| policy.spec.decision.parse()).transpose()?;
    let decision = input::decision_of(&args.plugin, &plugin, args.decision.or(present))?;
    if let Some(present) = present.filter(|present| *present != decision) {
        return Err(Failure::bad_input(format!(
            "the policy {name} is for {present}, not {decision}, and that cannot be changed"
        )));
    }
    let mut policy = found.unwrap_or_else(|| {
        let decision = decision.to_string();
        DecisionPolicy::new(name, PolicySpec { decision, ..PolicySpec::default() })
    });
    let has_new_subjects = args.scope.apply_to(&mut policy, decision)?;

    let spec = &policy.spec;
    let current = match spec.candidate_revision() {
        Some(candidate) if args.candidate => candidate,
        _ => spec.revision.clone(),
    };
    let settings: Map<String, Value> = match &args.settings {
        Some(text) => input::settings(text)?.parse().map_err(Failure::bad_input)?,
        None => current.settings,
    };
    let limits = limits::read(current.limits.as_ref()).map_err(Failure::bad_input)?;
    plugin
        .accepts(decision, &Value::Object(settings.clone()).into(), &limits)
        .map_err(|error| input::refusal(&args.plugin, &error))?;

    let (reference, carriers) = match (&args.plugin, manifest) {
        // The tag may have moved, and an unchanged spec would keep its old pin.
        (PluginRef::Oci(artifact), Some(manifest)) if artifact.to_string() == current.plugin => {
            (artifact.pinned_to(manifest).to_string(), Vec::new())
        }
        (PluginRef::File(_), _) => carriers::carry(&policy, &bytes)?,
        (other, _) => (other.to_string(), Vec::new()),
    };
    if args.candidate {
        let limits = policy.spec.candidate.take().and_then(|candidate| candidate.limits);
        policy.spec.candidate =
            Some(Candidate { plugin: reference, settings, limits, percent: args.percent });
    } else {
        (policy.spec.revision.plugin, policy.spec.revision.settings) = (reference, settings);
    }
    let reach = match &client {
        Some(client) if has_new_subjects => Some(reach::describe(client, &policy, decision).await),
        _ => None,
    };
    Ok(Change { policy, carriers, awaits_candidate: args.candidate, digest: None, reach })
}

/// Pins an `oci://` plugin to `manifest`, because its tag may have moved since it was tried.
fn pinned(mut revision: RevisionSpec, manifest: Option<&String>) -> RevisionSpec {
    if let (Ok(PluginRef::Oci(artifact)), Some(Ok(manifest))) =
        (revision.plugin.parse(), manifest.map(|text| text.parse()))
    {
        revision.plugin = artifact.pinned_to(manifest).to_string();
    }
    revision
}

fn promote(mut policy: DecisionPolicy) -> Result<Change, Failure> {
    let name = policy.name_any();
    let revision = policy
        .spec
        .candidate_revision()
        .ok_or_else(|| Failure::failed(format!("the policy {name} has no candidate")))?;
    let status = policy.status.clone().unwrap_or_default();
    match trimtab_api::current_condition(&status.conditions, "CandidateReady", &policy.metadata) {
        Some(ready) if ready.status == "True" => {}
        Some(ready) => {
            return Err(Failure::failed(format!(
                "the candidate of {name} is not loaded: {}",
                ready.message
            )));
        }
        None => {
            return Err(Failure::failed(format!("no host has tried the candidate of {name} yet")));
        }
    }
    let tried = status.candidate.unwrap_or_default();
    policy.spec.revision = pinned(revision, tried.pin.as_ref().map(|pin| &pin.manifest));
    policy.spec.candidate = None;
    Ok(Change {
        policy,
        carriers: Vec::new(),
        awaits_candidate: false,
        digest: Some(tried.digest),
        reach: None,
    })
}

async fn rollback(mut policy: DecisionPolicy, connection: &Connection) -> Result<Change, Failure> {
    let status = policy.status.clone().unwrap_or_default();
    let ready = trimtab_api::find_condition(&status.conditions, "Ready");
    let is_refused =
        ready.is_some_and(|ready| ready.status != "True" && ready.reason != "ReferenceUnreadable");
    let is_ahead = status.active.as_ref().is_some_and(|active| active.spec != policy.spec.revision);
    let digests: Vec<_> =
        status.active.iter().chain(&status.previous).map(|record| &record.digest).collect();
    let has_other_bytes = status
        .rejected
        .as_ref()
        .map_or(!is_refused && digests.first() != digests.last(), |rejected| {
            digests.first() != Some(&&rejected.digest)
        });
    let target = if is_refused || is_ahead { status.active } else { status.previous };
    let LoadedRevision { spec, digest, manifest, .. } = target.ok_or_else(|| {
        Failure::failed(format!("the policy {} has no earlier revision", policy.name_any()))
    })?;

    // A file or a ConfigMap may have been overwritten. Then only the host's copy has the old bytes.
    let wanted: Digest = digest.parse().map_err(Failure::failed)?;
    let is_overwritten = match spec.plugin.parse()? {
        PluginRef::File(_) => {
            spec.plugin == policy.spec.revision.plugin
                && (spec == policy.spec.revision || has_other_bytes)
        }
        source @ PluginRef::ConfigMap { .. } => !input::plugin_bytes(&source, connection)
            .await
            .is_ok_and(|bytes| Digest::of(&bytes) == wanted),
        _ => false,
    };
    let is_builtin = spec.plugin.starts_with("builtin:");
    policy.spec.revision = pinned(spec, manifest.as_ref());
    let mut carriers = Vec::new();
    if is_overwritten {
        let (client, namespace) = connection.client()?;
        let copy = read_copy(&Api::<ConfigMap>::namespaced(client, &namespace), &wanted).await;
        let copy = copy.map_err(Failure::cannot(format!("read the host's copy of {digest}")))?;
        let bytes = copy.ok_or_else(|| {
            Failure::failed(format!("the host's copy of {digest} is missing or damaged"))
        })?;
        (policy.spec.revision.plugin, carriers) = carriers::carry(&policy, &bytes)?;
    }
    Ok(Change {
        policy,
        carriers,
        awaits_candidate: false,
        digest: if is_builtin { None } else { Some(digest) },
        reach: None,
    })
}
