//! `export!` for each decision, and the traits that an author implements.

use std::fmt::Debug;

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use trimtab_sdk::{Info, Json, NoSettings, Plugin, Settings, glue};

implements!(NoSettings: crate::Auto + Settings + Debug + Default + DeserializeOwned + JsonSchema);
const _: fn(NoSettings) -> NoSettings = |NoSettings {}| NoSettings {};

/// Has only what the trait requires: it is not `Clone`, `Debug`, `Default` or `Send`.
#[derive(Deserialize, JsonSchema)]
struct Least {
    #[serde(skip)]
    _local: std::marker::PhantomData<*const ()>,
}

impl Settings for Least {}

/// Overrides all that the trait provides.
#[derive(Deserialize, JsonSchema)]
struct Most {
    first: u32,
}

impl Settings for Most {
    fn validate(&self) -> Result<(), String> {
        if self.first == 0 { Err("first: must be positive".into()) } else { Ok(()) }
    }

    fn schema() -> Option<Json> {
        Some(Json::default())
    }
}

pub mod promotion {
    use trimtab_sdk::promotion::{Answer, Phase, Request};

    fn decide(request: &Request, _: &super::Least) -> Result<Answer, String> {
        let promote = request.in_phase(Phase::Pending).map(|m| m.meta.name.clone()).collect();
        Ok(Answer { promote, ..Default::default() })
    }

    trimtab_sdk::export!(promotion, decide);
}

pub mod batch {
    use trimtab_sdk::batch::{Answer, Gate, Request};

    pub(super) fn decide(request: &Request, settings: &super::Most) -> Result<Answer, String> {
        let targets = vec![settings.first, request.replicas];
        Ok(Answer { targets, gate: Gate::Proceed, ..Default::default() })
    }

    trimtab_sdk::export!(batch, self::decide);
}

pub mod driver {
    use trimtab_sdk::{NoSettings, driver, export};

    /// The macro must not mean this `Result`.
    type Result<T> = std::result::Result<T, String>;

    fn decide(request: &driver::Request, _: &NoSettings) -> Result<driver::Answer> {
        request.cluster.platform.as_ref().ok_or("no platform")?;
        Ok(driver::Answer { verdict: driver::Verdict::Run, ..Default::default() })
    }

    export!(driver, decide);
}

pub mod conditions {
    use trimtab_sdk::conditions::{Answer, Merged, Request};

    fn merge<S>(request: &Request, _: &S) -> Result<Answer, String> {
        let first = request.reports("Available").into_iter().take(1);
        let merged =
            first.map(|(source, c)| Merged::new(&c.type_, c.status, "First", &source.name));
        Ok(Answer { conditions: merged.collect(), ..Default::default() })
    }

    trimtab_sdk::export!(conditions, merge::<trimtab_sdk::NoSettings>);
}

pub mod placement {
    use trimtab_sdk::placement::{Answer, Placement, Request};

    fn decide(_: &Request, _: &trimtab_sdk::NoSettings) -> Result<Answer, String> {
        Ok(Answer { placement: Placement::Copy, ..Default::default() })
    }

    trimtab_sdk::export! { placement, decide }
}

/// A plugin without the macro.
pub struct ByHand;

impl Plugin for ByHand {
    type Decision = trimtab_sdk::driver::DriverStart;

    fn describe() -> Info {
        Info::default()
    }

    fn check_settings(_: &Json) -> Result<(), String> {
        Ok(())
    }

    fn decide(_: &trimtab_sdk::driver::Request) -> Result<trimtab_sdk::driver::Answer, String> {
        Ok(Default::default())
    }
}

implements!(promotion::Exported: Plugin<Decision = glue::decisions::promotion>);
implements!(batch::Exported: Plugin<Decision = glue::decisions::batch>);
implements!(driver::Exported: Plugin<Decision = glue::decisions::driver>);
implements!(conditions::Exported: Plugin<Decision = glue::decisions::conditions>);
implements!(placement::Exported: Plugin<Decision = glue::decisions::placement>);
const _: batch::Exported = batch::Exported;

#[test]
fn settings_imply_their_supertraits() {
    fn read<S: Settings>(json: &Json) -> Result<(), String> {
        let _ = schemars::schema_for!(S);
        json.parse::<S>()?.validate()
    }
    assert_eq!(read::<Least>(&Json::default()), Ok(()));
}

#[test]
fn a_plugin_describes_itself_and_checks_its_settings() {
    let info = promotion::Exported::describe();
    assert_eq!((&*info.name, &*info.version), (env!("CARGO_PKG_NAME"), "0.1.0"));
    assert!(info.settings_schema.is_some());
    assert_eq!(driver::Exported::describe().settings_schema, None);

    let zero = Json::from(String::from(r#"{"first": 0}"#));
    assert_eq!(batch::Exported::check_settings(&zero), Err("first: must be positive".into()));
    assert!(driver::Exported::check_settings(&zero).is_err());
}

#[test]
fn the_macros_parts_work_alone() {
    use trimtab_sdk::batch::{Answer, Batch};

    let info: Info = glue::describe::<Batch, Most>(batch::decide, "name", "1", "summary");
    assert_eq!(info.settings_schema, Some(Json::default()));
    let checked: Result<(), String> =
        glue::check_settings::<Batch, Most>(batch::decide, &Json::default());
    let answer: Result<Answer, String> =
        glue::decide::<Batch, Most>(batch::decide, &Default::default());
    assert!(checked.is_err() && answer.is_err());
}
