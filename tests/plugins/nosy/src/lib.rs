//! A placement plugin that logs all it is shown, and would copy everything awake.

use trimtab_sdk::{
    NoSettings,
    placement::{Answer, Placement, Request},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    trimtab_sdk::log(&format!("{} {:?}", request.object.manifest.as_str(), request.object.meta));
    Ok(Answer { placement: Placement::Copy, ..Answer::default() })
}

trimtab_sdk::export!(placement, decide);
