//! The items at the SDK's root that are the same for every decision.

use std::{error::Error, fmt::Display, hash::Hash, str::FromStr};

use trimtab_sdk::{
    Context, Explanation, Fault, FaultReason, Info, Json, Meta, Pairs, Timestamp, legal_reason, log,
};

use crate::Data;

record!(Meta {
    name: String,
    namespace: String,
    labels: Pairs<String>,
    annotations: Pairs,
    created: Timestamp,
});
record!(Context { now: Timestamp, settings: Json, references: Pairs<Json>, extra: Pairs });
record!(Explanation {
    reason: String,
    message: String,
    recheck_at: Option<Timestamp>,
    extra: Pairs,
});
record!(Info { name: String, version: String, summary: String, settings_schema: Option<Json> });
choice!(FaultReason {
    PluginError,
    Trap,
    OutOfFuel,
    Timeout,
    OutOfMemory,
    AnswerTooLarge,
    AnswerRejected,
});

implements!(FaultReason: Hash + Display);
implements!(Fault: Data + Error);
implements!(Json: Data + Default + From<String>);
implements!(Pairs<u8>: Data + Default + FromIterator<(String, u8)> + FromIterator<(char, u8)>);
implements!(Timestamp: Data + Copy + Default + Ord + Hash + Display + FromStr<Err = String>);

const _: fn(&str) = log;
const _: fn(&str) -> Option<String> = legal_reason;
const _: fn(&Json) -> &str = Json::as_str;
const _: fn(&Json) -> Result<Vec<u8>, String> = Json::parse::<Vec<u8>>;
const _: for<'a> fn(&'a Pairs<u8>, &str) -> Option<&'a u8> = Pairs::get;
const _: fn(&Pairs<u8>, &str) -> bool = Pairs::contains;
const _: fn(&Pairs<u8>) -> bool = Pairs::is_empty;
const _: fn(Timestamp, i64) -> Timestamp = Timestamp::plus_seconds;
const _: fn(Timestamp, Timestamp) -> i64 = Timestamp::seconds_since;

#[test]
fn timestamps() {
    const NOW: Timestamp = Timestamp(1_768_053_600);
    let Timestamp(seconds) = NOW.plus_seconds(5);
    assert_eq!(seconds, 1_768_053_605_i64);
    assert!(matches!("2026-01-10T15:00:00+01:00".parse(), Ok(NOW)));
    assert_eq!(NOW.to_string(), "2026-01-10T14:00:00Z");
}

#[test]
fn explanations() {
    let why = Explanation::new("Soaking", String::from("a while")).recheck_at(Timestamp(1));
    assert_eq!(why.recheck_at, Some(Timestamp(1)));
    assert_eq!(why.recheck_at(None).recheck_at, None);
    assert_eq!(Explanation::new(String::from("A"), 'b').message, "b");
    assert_eq!(legal_reason("42"), None);
}

#[test]
fn faults() {
    let Fault { reason, message } = Fault::new(FaultReason::Trap, "ouch");
    let _: (&FaultReason, &String) = (&reason, &message);
    assert_eq!(Fault::new(reason, &message).to_string(), "Trap: ouch");
    assert_eq!(Fault::new(reason, message.clone()), Fault { reason, message });
}

#[test]
fn json() {
    let value = schemars::json_schema!({"a": 1}).to_value();
    assert_eq!(Json::from(value), Json::from(String::from(r#"{"a":1}"#)));
    assert_eq!(Json::default().as_str(), "{}");
}

#[test]
fn pairs() {
    let pairs: Pairs<u8> = [("b", 1), ("a", 2), ("b", 3)].into_iter().collect();
    assert_eq!(pairs.iter().collect::<Vec<(&str, &u8)>>(), [("a", &2), ("b", &3)]);

    // A value needs no traits.
    struct Bare;
    let bare = Pairs::from_iter([("a", Bare)]);
    assert!(bare.contains("a") && bare.get("b").is_none() && bare.iter().count() == 1);
    assert!(Pairs::<Bare>::default().is_empty());
}
