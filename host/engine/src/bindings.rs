//! The host side of the contract: generated types, and which ones each decision uses.

use trimtab_decision::{Decision, DecisionKind, wire::Mirror};
use wasmtime::component::{Lift, Lower};

use crate::{Cancellation, Limits, Outcome, Plugin};

mod generated {
    // Only the types are used. Functions are looked up by name, as a plugin has one decision.
    // The macro takes only a literal, so each decision needs its line here.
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
use generated::trimtab::plugin::types;

trimtab_decision::mirror_shared!(types, about);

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

    /// The work of [`Plugin::decide_unless_cancelled`].
    #[doc(hidden)]
    fn ask(
        plugin: &Plugin,
        request: &Self::Request,
        limits: &Limits,
        cancellation: Cancellation,
    ) -> Outcome<Self> {
        plugin.ask(request, limits, cancellation)
    }
}

macro_rules! bind_decisions {
    ($($variant:ident => $module:ident::$decision:ident,)*) => {$(
        const _: () = {
            use generated::exports::trimtab::$module::decision as wire;

            trimtab_decision::$module::mirror_types!(wire);

            impl WasmDecision for trimtab_decision::$module::$decision {
                type WireRequest = wire::Request;
                type WireAnswer = wire::Answer;

                // Unlike the default, this is compiled here, once and for speed, and not in each caller.
                #[inline(never)]
                fn ask(
                    plugin: &Plugin,
                    request: &Self::Request,
                    limits: &Limits,
                    cancellation: Cancellation,
                ) -> Outcome<Self> {
                    plugin.ask(request, limits, cancellation)
                }
            }
        };
    )*};
}
trimtab_decision::all_decisions!(bind_decisions);
