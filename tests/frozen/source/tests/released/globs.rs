//! Glob imports of the SDK beside an author's own names.
//!
//! A name that two globs bring is ambiguous, so the SDK cannot add one of `own`'s to these modules.

mod own {
    pub struct Config;
    pub struct Error;
    pub struct Mode;
    pub struct Plan;
    pub struct Sample;
    pub struct Schedule;
    pub struct Series;
    pub struct Window;
}

macro_rules! beside_own_names {
    ($($decision:ident),*) => {$(
        mod $decision {
            use trimtab_sdk::{testing::*, $decision::*, *};

            use super::own::*;

            const _: (Config, Error, Mode, Plan) = (Config, Error, Mode, Plan);
            const _: (Sample, Schedule, Series, Window) = (Sample, Schedule, Series, Window);

            /// Shadows the SDK's trait, as `decide` shadows the function of `testing`.
            #[derive(serde::Deserialize, schemars::JsonSchema)]
            struct Settings {}

            impl trimtab_sdk::Settings for Settings {}

            // The prelude's names still mean what they did.
            fn decide(_: &Request, _: &Settings) -> Result<Answer, String> {
                Ok(Answer { why: Explanation::new("Globbed", ""), ..Default::default() })
            }

            export!($decision, decide);

            #[test]
            fn decides() {
                let _: Option<Builder<<Exported as Plugin>::Decision>> = None;
                assert_eq!(Exported::decide(&Request::default()).unwrap().why.reason, "Globbed");
            }
        }
    )*};
}

beside_own_names!(promotion, batch, driver, conditions, placement);
