//! Turns bytes into a linked component, or says why they are not a plugin.

use std::{borrow::Cow, panic};

use trimtab_decision::{DecisionKind, Fault, with_decision};
use wasmparser::{Validator, WasmFeatures};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use crate::{
    MAX_PLUGIN_BYTES, WasmDecision,
    bindings::{self, ABOUT, LOG, TYPES},
    call::{self, CallState},
    wasi,
};

/// Why a plugin, with its settings, cannot be put to work.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is larger than {} MiB", MAX_PLUGIN_BYTES >> 20)]
    TooLarge,
    #[error("it is not WebAssembly: {0}")]
    NotWasm(&'static str),
    #[error("it is damaged, truncated or unsupported WebAssembly: {0}")]
    Invalid(String),
    #[error("it imports {0}, which the host does not provide{advice}", advice = advice_on_imports(.0))]
    UnknownImport(String),
    #[error("it does not follow the plugin contract: {0}")]
    Contract(String),
    #[error("it makes the {found} decision, not {wanted}")]
    WrongDecision { wanted: DecisionKind, found: DecisionKind },
    #[error("it refuses the settings: {0}")]
    Settings(String),
    #[error("it failed while loading: {0}")]
    Faulted(Fault),
}

/// How to build without the imports that a toolchain adds unasked.
fn advice_on_imports(imports: &str) -> &'static str {
    if imports.contains("wasi:http/") {
        "; if it is from jco or componentize-js, build it with `--disable http fetch-event`"
    } else if imports.starts_with("wasi_snapshot_preview1") {
        "; build it with `trimtab plugin build`, or for Rust with `--target wasm32-wasip2`"
    } else {
        ""
    }
}

impl LoadError {
    /// The reason of a condition that reports this error.
    pub fn reason(&self) -> String {
        let reason = match self {
            Self::TooLarge => "PluginTooLarge",
            Self::NotWasm(_) | Self::Invalid(_) | Self::Contract(_) => "InvalidPlugin",
            Self::UnknownImport(_) => "UnknownImport",
            Self::WrongDecision { .. } => "WrongDecision",
            Self::Settings(_) => "InvalidSettings",
            Self::Faulted(fault) => return fault.reason.to_string(),
        };
        reason.into()
    }
}

pub(crate) struct Linked {
    pub pre: InstancePre<CallState>,
    /// Each decision that it makes, with its `decide`, in the order of their names. There is at least one.
    pub decisions: Vec<(DecisionKind, ComponentExportIndex)>,
    pub describe: ComponentExportIndex,
    pub check_settings: ComponentExportIndex,
}

/// Makes `bytes` a component, and gives that to `compiler`.
pub(crate) fn compile<T>(
    engine: &wasmtime::Engine,
    bytes: &[u8],
    compiler: fn(&wasmtime::Engine, &[u8]) -> wasmtime::Result<T>,
) -> Result<T, LoadError> {
    // The tools below have never seen these bytes, and a bug in one is no bug of the caller's.
    let compile = panic::AssertUnwindSafe(|| {
        let component = as_component(engine, bytes)?;
        compiler(engine, &component).map_err(|error| {
            if is_async(&component) { LoadError::Contract(ASYNC.into()) } else { invalid(error) }
        })
    });
    panic::catch_unwind(compile).unwrap_or_else(|_| Err(compiler_gave_up()))
}

pub(crate) fn compiler_gave_up() -> LoadError {
    LoadError::Invalid("the compiler gave up on it".into())
}

const ASYNC: &str = "it is an async component, and decisions are plain calls; \
    if it is from componentize-qjs, build it with `--sync`, and from wit-bindgen, without `--async`";

/// Whether the component is sound, and only with the component model's async features.
fn is_async(component: &[u8]) -> bool {
    let is_valid =
        |features| Validator::new_with_features(features).validate_all(component).is_ok();
    is_valid(WasmFeatures::all()) && !is_valid(WasmFeatures::all() - WasmFeatures::CM_ASYNC)
}

/// Only a built-in may make several decisions. The contract gives `check-settings` no way to know
/// which is meant, and [`crate::Plugin::accepts`] tells a built-in outside the contract.
pub(crate) fn link(
    engine: &wasmtime::Engine,
    component: Component,
    is_builtin: bool,
) -> Result<Linked, LoadError> {
    check_imports(engine, &component)?;

    let mut kinds: Vec<_> = DecisionKind::ALL
        .iter()
        .copied()
        .filter(|kind| component.get_export_index(None, bindings::interface_of(*kind)).is_some())
        .collect();
    match kinds.as_slice() {
        [] => return Err(LoadError::Contract("it exports no decision of version 1".into())),
        [one, other, ..] if !is_builtin => {
            return Err(LoadError::Contract(format!("it exports both {one} and {other}")));
        }
        _ => {}
    }
    kinds.sort_by_key(|kind| kind.name());
    let export = |interface: &str, function: &str| {
        component
            .get_export_index(None, interface)
            .and_then(|index| component.get_export_index(Some(&index), function))
            .ok_or_else(|| LoadError::Contract(format!("it lacks {function} of {interface}")))
    };

    let mut decisions = Vec::new();
    for kind in kinds {
        decisions.push((kind, export(&bindings::interface_of(kind), "decide")?));
    }

    let mut linker = Linker::new(engine);
    let linked = Linked {
        decisions,
        describe: export(ABOUT, "describe")?,
        check_settings: export(ABOUT, "check-settings")?,
        pre: linker
            .instance(LOG)
            .and_then(|mut log| log.func_wrap("write", call::write_log))
            .and_then(|()| wasi::link(&mut linker, &component))
            .and_then(|()| linker.instantiate_pre(&component))
            .map_err(|error| LoadError::Contract(format!("{error:#}")))?,
    };
    for (kind, decide) in &linked.decisions {
        with_decision!(*kind, D => check_signature::<D>(&component, &linked, decide))?;
    }
    Ok(linked)
}

pub(crate) fn invalid(error: impl std::fmt::Display) -> LoadError {
    let text = format!("{error:#}");
    LoadError::Invalid(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(crate) fn check_is_wasm(bytes: &[u8]) -> Result<(), LoadError> {
    match bytes {
        [0, b'a', b's', b'm', ..] => Ok(()),
        [] => Err(LoadError::NotWasm("it is empty")),
        [b'A', b'G', b'F', b'z', b'b', ..] => Err(LoadError::NotWasm("it is still in base64")),
        _ => Err(LoadError::NotWasm("it does not begin with \\0asm")),
    }
}

pub(crate) fn as_component<'a>(
    engine: &wasmtime::Engine,
    bytes: &'a [u8],
) -> Result<Cow<'a, [u8]>, LoadError> {
    check_is_wasm(bytes)?;
    let is_core_module = bytes.starts_with(b"\0asm\x01\0\0\0");
    if !is_core_module {
        return Ok(bytes.into());
    }
    wasmtime::Module::validate(engine, bytes).map_err(invalid)?;
    wit_component::ComponentEncoder::default()
        .module(bytes)
        .and_then(|mut encoder| encoder.encode())
        .map(Cow::Owned)
        .map_err(|error| unwrappable(format!("{error:#}")))
}

/// Explains why a core module cannot become a component. The encoder has no error types, so this
/// reads its text for the name of an import that no WIT describes.
fn unwrappable(cause: String) -> LoadError {
    let import =
        cause.split_once("failed to resolve import `").and_then(|(_, rest)| rest.split_once('`'));
    match import {
        Some((name, _)) => LoadError::UnknownImport(name.into()),
        None => LoadError::Contract(cause),
    }
}

fn check_imports(engine: &wasmtime::Engine, component: &Component) -> Result<(), LoadError> {
    // Within one major version wasmtime matches names itself, and then compares types.
    let major = |name: &'_ str| name.split_once('.').map(|(start, _)| start.to_owned());
    let provided = [major(TYPES), major(LOG)];
    let description = component.component_type();
    let unknown: Vec<_> = description
        .imports(engine)
        .map(|(name, _)| name)
        .filter(|name| !provided.contains(&major(name)) && !wasi::provides(name))
        .collect();
    if unknown.is_empty() {
        return Ok(());
    }
    Err(LoadError::UnknownImport(unknown.join(", ")))
}

/// Checks the type of `decide`, so that a plugin built against edited WIT is refused when it loads
/// and not at its first decision.
fn check_signature<D: WasmDecision>(
    component: &Component,
    linked: &Linked,
    decide: &ComponentExportIndex,
) -> Result<(), LoadError> {
    use wasmtime::component::types::ComponentItem;

    let checked = match component.get_export(None, decide) {
        Some((ComponentItem::ComponentFunc(function), _)) => function
            .typecheck::<(D::WireRequest,), (Result<D::WireAnswer, String>,)>(
                &linked.pre.instance_type(),
            )
            .map_err(|error| format!("{error:#}")),
        _ => Err("it is not a function".into()),
    };
    checked.map_err(|cause| LoadError::Contract(format!("decide has the wrong type: {cause}")))
}
