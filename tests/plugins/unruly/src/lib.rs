//! A promotion plugin that misbehaves as its settings say.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
};

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    promotion::{Answer, Phase, Request},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Spin,
    Hoard,
    Overflow,
    Flood,
    PromoteAll,
    Panic,
    Refuse,
    Chatter,
    /// Reports how many earlier calls it can remember.
    Remember,
    /// Promotes nothing, and reports what it was given.
    Echo,
    /// Pauses all that run while the reference `freeze` exists, and otherwise starts the first.
    Freeze,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    mode: Mode,
    /// Mebibytes to fill before each decision.
    #[serde(default)]
    ballast: usize,
    /// Mebibytes to fill while the settings are checked.
    #[serde(default, rename = "ballastInCheck")]
    ballast_in_check: usize,
}

impl trimtab_sdk::Settings for Settings {
    fn validate(&self) -> Result<(), String> {
        fill(self.ballast_in_check);
        Ok(())
    }
}

fn fill(mebibytes: usize) {
    for _ in 0..mebibytes {
        black_box(vec![1_u8; 1 << 20].leak());
    }
}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let names = |phase| request.in_phase(phase).map(|m| m.meta.name.clone());
    let mut answer = Answer::default();
    fill(settings.ballast);
    match settings.mode {
        Mode::Spin => while black_box(true) {},
        Mode::Hoard => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        Mode::Overflow => answer.why.message = descend(0).to_string(),
        Mode::Flood => answer.why.message = "x".repeat(10_000_000),
        Mode::PromoteAll => answer.promote = names(Phase::Pending).collect(),
        Mode::Panic => panic!("the unthinkable happened"),
        Mode::Refuse => return Err("not today\x1b[2J".into()),
        Mode::Chatter => (0..100).for_each(|_| trimtab_sdk::log(&"é".repeat(1_000))),
        Mode::Remember => {
            static CALLS: AtomicU32 = AtomicU32::new(0);
            answer.why.message = CALLS.fetch_add(1, Ordering::Relaxed).to_string();
        }
        Mode::Echo => {
            let references = request.context.references.iter();
            let seen: Vec<_> =
                references.map(|(alias, json)| format!("{alias}={}", json.as_str())).collect();
            answer.why = Explanation::new("Echo", format!("[{}]", seen.join(", ")));
        }
        Mode::Freeze if request.context.references.contains("freeze") => {
            answer.pause = names(Phase::Running).collect();
            answer.why = Explanation::new("Frozen", "a freeze is on");
        }
        Mode::Freeze if names(Phase::Running).next().is_some() => {}
        Mode::Freeze => answer.promote = names(Phase::Pending).take(1).collect(),
    }
    Ok(answer)
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(depth + 1)) + 1 } else { depth }
}

trimtab_sdk::export!(promotion, decide);
