//! How a Job has ended.

use serde_json::Value;

use crate::json::{condition, has_condition, str_or_empty};

/// Whether the Job with this `status` has succeeded, or words that follow its name and say why not.
/// None while it runs.
pub fn outcome(status: &Value) -> Option<Result<(), String>> {
    // `Failed` follows `FailureTarget` only when the pods have stopped, which a lost node can delay.
    for type_ in ["Failed", "FailureTarget"] {
        let failed = condition(status, type_);
        if failed["status"] == "True" {
            let [reason, message] = ["reason", "message"].map(|key| str_or_empty(&failed[key]));
            return Some(Err(format!("failed with {reason}: {message}")));
        }
    }
    if has_condition(status, "Complete", "True") { Some(Ok(())) } else { None }
}
