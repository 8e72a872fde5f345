//! The flags of `policy apply` that say what a policy is asked about: its mode and its selectors.

use kube::{Api, ResourceExt, api::PostParams};
use trimtab_api::{DecisionPolicy, Selector, policy::PolicyMode};
use trimtab_decision::DecisionKind;
use trimtab_operator::cluster::{self, write};

use crate::{failure::Failure, policy_files, selector};

#[derive(clap::Args)]
pub struct Scope {
    /// Decide, or Guard for a policy that can only make an answer stricter. It cannot be changed later [default: Decide]
    #[arg(long, value_parser = mode)]
    mode: Option<PolicyMode>,
    /// The labels of its subjects, as in kubectl; '' removes the selector [default: the one that the policy has]
    #[arg(short = 'l', long, value_parser = selector::parse, conflicts_with = "candidate")]
    selector: Option<Selector>,
    /// The same for the labels of a rollout's namespace
    #[arg(long, value_name = "SELECTOR", value_parser = selector::parse, conflicts_with = "candidate")]
    namespace_selector: Option<Selector>,
}

fn mode(text: &str) -> Result<PolicyMode, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "decide" => Ok(PolicyMode::Decide),
        "guard" => Ok(PolicyMode::Guard),
        _ => Err("choose Decide or Guard"),
    }
}

impl Scope {
    /// Puts the flags that were given into `policy`. Returns whether it may have other subjects now.
    pub fn apply_to(
        &self,
        policy: &mut DecisionPolicy,
        decision: DecisionKind,
    ) -> Result<bool, Failure> {
        let (name, is_new, spec) = (policy.name_any(), policy.uid().is_none(), &mut policy.spec);
        if let Some(mode) = self.mode {
            if !is_new && mode != spec.mode {
                return Err(Failure::bad_input(format!(
                    "the policy {name} has the mode {:?}, which cannot be changed; create one with another name, and then delete this one",
                    spec.mode
                )));
            }
            spec.mode = mode;
        }
        let mut has_changed = is_new;
        for (given, field) in [
            (&self.selector, &mut spec.selector),
            (&self.namespace_selector, &mut spec.namespace_selector),
        ] {
            if let Some(given) = given {
                let wanted = if given.is_empty() { None } else { Some(given.clone()) };
                has_changed |= *field != wanted;
                *field = wanted;
            }
        }
        policy_files::check_scope(spec, decision).map_err(Failure::bad_input)?;
        Ok(has_changed)
    }
}

/// Fails unless the API server would store this new guard as a guard.
///
/// A CRD from before guards drops `mode` without an error, and the policy would then take over the
/// decisions of its subjects. A dry run shows that, and needs no right to read CRDs.
pub async fn check_mode_is_kept(
    api: &Api<DecisionPolicy>,
    guard: &DecisionPolicy,
) -> Result<(), Failure> {
    match api.create(&PostParams { dry_run: true, ..write::post_params() }, guard).await {
        Ok(stored) if stored.spec.mode == guard.spec.mode => Ok(()),
        Ok(_) => Err(Failure::failed(
            "the CRD decisionpolicies.trimtab.dev is too old for guards, and would make this a deciding policy; \
             upgrade the host, and run `trimtab crds | kubectl apply --server-side -f -`",
        )),
        Err(error) if cluster::status_code(&error) == Some(404) => Err(Failure::crds_missing()),
        Err(error) => Err(Failure::cannot(format!("write the policy {}", guard.name_any()))(error)),
    }
}
