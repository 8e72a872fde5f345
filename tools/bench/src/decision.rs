//! One promotion, beside `opa bench` on the same rule and input.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::binaries::tool;

use crate::{Target, median, report, trimtab};

const ROUNDS: usize = 3;

/// Five to a resource, and every third resource has one running.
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
    let ours = |verb| run(&trimtab()?, &format!("{verb} promotion --input request.json -o json"));
    let theirs = |verb| {
        run(
            &tool("opa")?,
            &format!(
                "{verb} --data promotion.rego --input request.json --format json data.promotion.promote"
            ),
        )
    };

    let mut means = Vec::new();
    for (count, speed_up) in [(10, Some(1.5)), (1_000, Some(3.0)), (10_000, None)] {
        fs::write(folder.path().join("request.json"), request(count).to_string())?;
        ensure!(
            ours("eval")?["promote"] == theirs("eval")?["result"][0]["expressions"][0]["value"],
            "the two answer differently"
        );
        let (mut own, mut opa) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            own.push(ours("bench")?["meanMicros"].as_f64().context("no mean")?);
            if speed_up.is_some() {
                let timed = theirs("bench --metrics=false --benchmem=false")?;
                opa.push(
                    timed["T"]
                        .as_f64()
                        .zip(timed["N"].as_f64())
                        .map(|(nanos, calls)| nanos / calls / 1e3)
                        .context("no time")?,
                );
            }
        }
        let (own, work) = (median(own), format!("promotion over {count} migrations"));
        match speed_up.map(|target| (target, median(opa))) {
            Some((target, opa)) => report(
                &work,
                format!("{own:.1} µs; OPA {opa:.1} µs"),
                opa / own,
                "× faster",
                Target::AtLeast(target),
            ),
            None => report(
                &work,
                format!("{own:.0} µs"),
                own / means[1],
                "× of 1,000",
                Target::AtMost(12.0),
            ),
        }
        means.push(own);
    }
    Ok(())
}
