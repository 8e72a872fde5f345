//! The traits of a plugin and its settings, and the functions that `export!` calls.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use trimtab_decision::{Decision, Info, Json};

/// A policy's `settings`, as the plugin reads them.
///
/// Derive `Deserialize` and `JsonSchema`. With `#[serde(deny_unknown_fields)]`, a misspelt
/// setting is refused before the policy takes effect.
pub trait Settings: DeserializeOwned + JsonSchema {
    /// Refuses values that have the right types but make no sense. Name the field in the error.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    #[doc(hidden)]
    fn schema() -> Option<Json> {
        Some(schemars::schema_for!(Self).to_value().into())
    }
}

/// The settings of a plugin that takes none.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

impl Settings for NoSettings {
    fn schema() -> Option<Json> {
        None
    }
}

type Request<D> = <D as Decision>::Request;
type Answer<D> = Result<<D as Decision>::Answer, String>;
type Decide<D, S> = fn(&Request<D>, &S) -> Answer<D>;

/// The three functions of the contract. [`export!`](crate::export) implements it.
pub trait Plugin {
    /// The one decision that this plugin makes.
    type Decision: Decision;

    /// Returns the plugin's name, version, summary and settings schema.
    fn describe() -> Info;
    /// Says what is wrong with a policy's settings. The host asks before the policy takes effect.
    fn check_settings(settings: &Json) -> Result<(), String>;
    /// Answers one request. The host reports an error as the fault `PluginError`.
    fn decide(request: &Request<Self::Decision>) -> Answer<Self::Decision>;
}

fn read<S: Settings>(json: &Json) -> Result<S, String> {
    let settings: S = json.parse()?;
    settings.validate()?;
    Ok(settings)
}

// These take the author's function so that the compiler can infer the settings' type from it.

/// Answers the contract's `describe`. The first argument only fixes the types.
pub fn describe<D: Decision, S: Settings>(
    _: Decide<D, S>,
    name: &str,
    version: &str,
    summary: &str,
) -> Info {
    Info {
        name: name.into(),
        version: version.into(),
        summary: summary.into(),
        settings_schema: S::schema(),
    }
}

/// Answers the contract's `check-settings`.
pub fn check_settings<D: Decision, S: Settings>(
    _: Decide<D, S>,
    json: &Json,
) -> Result<(), String> {
    read::<S>(json).map(drop)
}

/// Parses the settings in the request, and calls the plugin's function.
pub fn decide<D: Decision, S: Settings>(decide: Decide<D, S>, request: &D::Request) -> Answer<D> {
    let settings = read(&D::context(request).settings).map_err(|why| format!("settings: {why}"))?;
    decide(request, &settings)
}
