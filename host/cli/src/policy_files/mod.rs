//! `--policy FILE`: the policies in a team's manifests, asked together as the host would ask them.
//!
//! ```text
//! files ──► manifests ──► policies, checked ──► plugins, loaded ──► ask ──► Decided
//!               └───────► namespaces and referenced objects ────────┘
//! ```
//!
//! Routing and combining are the host's own code, in `trimtab_plan::policy`. This module stands in for
//! the API server and for Prometheus.

mod ask;
mod decided;
pub mod manifests;
mod objects;
mod plugins;
mod policies;
mod samples;
mod schema;
mod subject;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use kube::ResourceExt;
use trimtab_api::DecisionPolicy;
use trimtab_decision::DecisionKind;
use trimtab_plan::Cause;

pub use self::{decided::Decided, policies::check_scope};
use self::{
    objects::Objects,
    plugins::{Loader, Revision},
};
use crate::{connection::Connection, failure::Failure, selector};

type Labels = BTreeMap<String, String>;

/// The flags that a policy's own fields take the place of.
const IN_A_POLICY: [&str; 5] = ["plugin", "settings", "memory", "fuel", "timeout"];

#[derive(clap::Args)]
#[command(next_help_heading = "Policies from manifests")]
pub struct PolicyArgs {
    /// Ask the DecisionPolicies in this file or folder, as the host would; - reads standard input. May be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = IN_A_POLICY)]
    policy: Vec<PathBuf>,
    /// Labels of the rollout's namespace, besides those of its manifest
    #[arg(long, value_name = "KEY=VALUE,…", requires = "policy", value_parser = selector::labels)]
    namespace_labels: Option<Labels>,
    /// Where file: plugins are [default: beside the manifest]
    #[arg(long, value_name = "DIR", requires = "policy")]
    plugin_dir: Option<PathBuf>,
}

impl PolicyArgs {
    pub fn is_given(&self) -> bool {
        !self.policy.is_empty()
    }

    /// Fails if standard input is named twice among the policies and the command's `other_files`.
    pub fn check_stdin(&self, other_files: &[PathBuf]) -> Result<(), Failure> {
        let files = self.policy.iter().chain(other_files);
        if files.filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Failure::bad_input("only one file can be -, which is standard input"));
        }
        Ok(())
    }
}

/// The policies of some manifests, and the objects beside them.
pub struct PolicySet {
    policies: Vec<DecisionPolicy>,
    /// The plugins of the policies that may be asked, by the policy's name.
    loaded: BTreeMap<String, LoadedPolicy>,
    objects: Objects,
    namespace_labels: Labels,
    loader: Loader,
    /// The default built-ins that have been needed so far.
    defaults: BTreeMap<DecisionKind, Revision>,
}

struct LoadedPolicy {
    active: Revision,
    candidate: Option<Revision>,
}

/// Why a policy cannot be given one of its references or metrics.
#[derive(Debug, PartialEq)]
enum InputError {
    /// The host would not have it either, and the subject would stall.
    Stall(Cause),
    /// The request or a manifest has a mistake.
    Mistake(String),
}

impl PolicySet {
    /// Reads and checks all the policies. It loads the plugins of those for the decision `only`, or of all.
    pub async fn load(
        args: &PolicyArgs,
        only: Option<DecisionKind>,
        connection: &Connection,
    ) -> Result<Self, Failure> {
        let mut all = Vec::new();
        for path in &args.policy {
            all.extend(manifests::read(path)?);
        }
        let found = policies::find(&all)?;
        let objects = Objects::new(all, connection.namespace.clone());

        let loader = Loader::new(args.plugin_dir.clone())?;
        let (mut policies, mut loaded) = (Vec::new(), BTreeMap::new());
        for written in found {
            if only.is_none_or(|only| only == written.decision) {
                let spec = &written.policy.spec;
                let active = loader.load(&written, &spec.revision, &objects, connection).await;
                let active = active.map_err(|failure| failure.within(&written))?;
                let mut candidate = None;
                if let Some(revision) = spec.candidate_revision() {
                    let tried = loader.load(&written, &revision, &objects, connection).await;
                    let place = format!("{written}: its candidate");
                    candidate = Some(tried.map_err(|failure| failure.within(place))?);
                }
                loaded.insert(written.policy.name_any(), LoadedPolicy { active, candidate });
            }
            policies.push(written.policy);
        }
        let namespace_labels = args.namespace_labels.clone().unwrap_or_default();
        Ok(Self { policies, loaded, objects, namespace_labels, loader, defaults: BTreeMap::new() })
    }

    /// The names of the policies, in the order of the files.
    pub fn names(&self) -> Vec<String> {
        self.policies.iter().map(ResourceExt::name_any).collect()
    }
}
