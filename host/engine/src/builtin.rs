//! The plugins that ship inside the binary. They load and run like any other.

use trimtab_decision::{Decision, DecisionKind, with_decision};

static PLUGINS: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/plugins.rs"));

#[derive(Debug, thiserror::Error)]
#[error("there is no built-in plugin {0:?}; there are {all}", all = names().collect::<Vec<_>>().join(", "))]
pub struct UnknownBuiltin(String);

pub fn names() -> impl Iterator<Item = &'static str> {
    PLUGINS.iter().map(|(name, _)| *name)
}

pub fn bytes(name: &str) -> Result<&'static [u8], UnknownBuiltin> {
    let found = PLUGINS.iter().find(|(other, _)| *other == name);
    found.map(|(_, bytes)| *bytes).ok_or_else(|| UnknownBuiltin(name.into()))
}

/// The plugin that decides where no policy matches.
pub fn default_for(kind: DecisionKind) -> &'static str {
    with_decision!(kind, D => D::DEFAULT_PLUGIN)
}
