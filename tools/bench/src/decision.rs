//! One promotion, beside `opa bench` on the same rule and input.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::binaries::tool;

use crate::{Target, report, trimtab};

const ROUNDS: usize = 9;

/// Makes a request with `count` migrations, five for each resource. Every third resource has one
/// running.
fn request(count: usize) -> Value {
    let migration = |index: usize| {
        let meta = json!({"name": format!("migration-{index:05}"), "created": format!("2026-01-10T{:02}:{:02}:00Z", index * 7 % 24, index * 13 % 60)});
        json!({"meta": meta, "target": format!("kind{}s.example.test", index / 5), "phase": if index.is_multiple_of(15) { "running" } else { "pending" }})
    };
    json!({"migrations": (0..count).map(migration).collect::<Value>()})
}

pub fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("promotion.rego"), include_str!("../promotion.rego"))?;
    let run = |program: &Path, line: &str| -> Result<Value> {
        let output = Command::new(program).args(line.split(' ')).current_dir(&folder).output()?;
        ensure!(output.status.success(), "{line}: {output:?}");
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    let ours =
        |verb, count| run(&trimtab()?, &format!("{verb} promotion --input {count}.json -o json"));
    let theirs = |verb, count| {
        let flags = format!("--data promotion.rego --input {count}.json --format json");
        run(&tool("opa")?, &format!("{verb} {flags} data.promotion.promote"))
    };
    for count in [10, 1_000, 10_000] {
        fs::write(folder.path().join(format!("{count}.json")), request(count).to_string())?;
        ensure!(
            ours("eval", count)?["promote"]
                == theirs("eval", count)?["result"][0]["expressions"][0]["value"],
            "the two answer differently"
        );
    }

    let own_micros = |count| ours("bench", count)?["meanMicros"].as_f64().context("no mean");
    let opa_micros = |count| {
        let timed = theirs("bench --metrics=false --benchmem=false", count)?;
        let (nanos, calls) = timed["T"].as_f64().zip(timed["N"].as_f64()).context("no time")?;
        anyhow::Ok(nanos / calls / 1e3)
    };
    for (count, target) in [(10, 1.5), (1_000, 3.0)] {
        let (opa, own) = median_pair(|| Ok((opa_micros(count)?, own_micros(count)?)))?;
        let (work, measured) =
            (format!("promotion over {count} migrations"), format!("{own:.1} µs; OPA {opa:.1} µs"));
        report(&work, measured, opa / own, "× faster", Target::AtLeast(target));
    }
    let (large, small) = median_pair(|| Ok((own_micros(10_000)?, own_micros(1_000)?)))?;
    let measured = format!("{large:.0} µs; over 1,000, {small:.0} µs");
    report("promotion over 10000 migrations", measured, large / small, "×", Target::AtMost(12.0));
    Ok(())
}

/// Measures several pairs, and returns the one with the median ratio. A machine's speed drifts, so
/// only neighbours in time are compared.
fn median_pair(measure: impl Fn() -> Result<(f64, f64)>) -> Result<(f64, f64)> {
    let mut pairs = (0..ROUNDS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    Ok(pairs[ROUNDS / 2])
}
