//! The reasons that a policy's status gives for the engine's errors.

use trimtab_api::Reason;
use trimtab_engine::{LoadError, compiler::CompileError, oci::OciError};
use trimtab_plan::fault_reason;

pub fn of_compile(error: &CompileError) -> Reason {
    match error {
        CompileError::Refused(error) => of_load(error),
        CompileError::Timeout(_) => Reason::CompileTimeout,
        CompileError::OverMemoryLimit(_) | CompileError::TooLargeForPod(_) => {
            Reason::CompileOutOfMemory
        }
        CompileError::ProcessFailed(_) | CompileError::Cancelled => Reason::CompileFailed,
    }
}

fn of_load(error: &LoadError) -> Reason {
    match error {
        LoadError::TooLarge => Reason::PluginTooLarge,
        LoadError::NotWasm(_) | LoadError::Invalid(_) | LoadError::Contract(_) => {
            Reason::InvalidPlugin
        }
        LoadError::UnknownImport(_) => Reason::UnknownImport,
        LoadError::WrongDecision { .. } => Reason::WrongDecision,
        LoadError::Settings(_) => Reason::InvalidSettings,
        LoadError::Faulted(fault) => fault_reason(fault.reason),
    }
}

pub fn of_pull(error: &OciError) -> Reason {
    match error {
        OciError::Unavailable(_) | OciError::Unauthorized | OciError::NotFound => {
            Reason::PluginUnavailable
        }
        OciError::TooLarge(_) => Reason::PluginTooLarge,
        OciError::Altered(_) => Reason::DigestMismatch,
        OciError::Layout(_) => Reason::InvalidPlugin,
        OciError::Unsigned | OciError::WronglySigned => Reason::SignatureInvalid,
    }
}
