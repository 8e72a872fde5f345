//! A driver plugin that ignores the cluster, and answers as its settings say.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    driver::{Answer, Request, Verdict},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[schemars(with = "String")]
    verdict: Verdict,
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let seen = format!("in use: {}, on {}", request.in_use, request.cluster.kubernetes_version);
    Ok(Answer { verdict: settings.verdict, why: Explanation::new("Stubborn", seen) })
}

trimtab_sdk::export!(driver, decide);
