//! A batch plugin that ignores the pods, and answers as its settings say.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    batch::{Answer, Gate, Request},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    targets: Vec<u32>,
    #[schemars(with = "String")]
    gate: Gate,
    /// Never answers.
    #[serde(default)]
    spin: bool,
    order: Option<Vec<u32>>,
}

impl trimtab_sdk::Settings for Settings {}

/// The message shows tests what the host sent.
fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    while std::hint::black_box(settings.spin) {}
    let seen = serde_json::json!([request.previous_images, request.images, request.pods.last()]);
    let answer = Answer {
        targets: settings.targets.clone(),
        gate: settings.gate,
        why: Explanation::new("Reckless", seen.to_string()),
    };
    Ok(match &settings.order {
        Some(order) => answer.with_order(order.clone()),
        None => answer,
    })
}

trimtab_sdk::export!(batch, decide);
