//! The host side of the contract: generated types, and which ones each decision uses.

use trimtab_decision::{Decision, DecisionKind, wire::Mirror};
use wasmtime::component::{Lift, Lower};

mod generated {
    // Only the types are used. Functions are looked up by name, as a plugin has one decision.
    wasmtime::component::bindgen!({
        path: "../../wit",
        inline: "package trimtab:host; world everything {
            export trimtab:plugin/about@1.0.0;
            export trimtab:promotion/decision@1.0.0;
            export trimtab:batch/decision@1.0.0;
            export trimtab:driver/decision@1.0.0;
            export trimtab:conditions/decision@1.0.0;
            export trimtab:placement/decision@1.0.0;
        }",
    });
}

pub(crate) use generated::exports::trimtab::plugin::about;
use generated::{
    exports::trimtab::{
        batch::decision as batch, conditions::decision as conditions, driver::decision as driver,
        placement::decision as placement, promotion::decision as promotion,
    },
    trimtab::plugin::types,
};

trimtab_decision::mirror_contract!(types, about, promotion, batch, driver, conditions, placement);

pub(crate) const TYPES: &str = "trimtab:plugin/types@1.0.0";
pub(crate) const LOG: &str = "trimtab:plugin/log@1.0.0";
pub(crate) const ABOUT: &str = "trimtab:plugin/about@1.0.0";

pub(crate) fn interface_of(kind: DecisionKind) -> String {
    format!("trimtab:{kind}/decision@1.0.0")
}

/// A [`Decision`] that can cross into Wasm and back.
pub trait WasmDecision:
    Decision<Request: Mirror<Self::WireRequest>, Answer: Mirror<Self::WireAnswer>>
{
    type WireRequest: Lower + Send + Sync + 'static;
    type WireAnswer: Lift + Send + Sync + 'static;
}

macro_rules! wasm_decisions {
    ($($module:ident::$decision:ident),*) => {$(
        impl WasmDecision for trimtab_decision::$module::$decision {
            type WireRequest = $module::Request;
            type WireAnswer = $module::Answer;
        }
    )*};
}
wasm_decisions!(
    promotion::Promotion,
    batch::Batch,
    driver::DriverStart,
    conditions::Conditions,
    placement::StandbyPlacement
);
