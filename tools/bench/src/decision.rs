//! One decision, beside `opa bench` on the same rule and input.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use trimtab_harness::binaries::tool;

use crate::{Target, report, trimtab};

const ROUNDS: usize = 9;

/// One rule, as a plugin and in Rego.
struct Rule {
    /// What follows `trimtab eval`, split at spaces.
    arguments: String,
    /// The field of the answer that both must agree on. The Rego rule has the same name.
    field: &'static str,
    package: &'static str,
    folder: TempDir,
}

impl Rule {
    fn new(
        arguments: &str,
        package: &'static str,
        field: &'static str,
        rego: &str,
    ) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("rule.rego"), rego)?;
        Ok(Self { arguments: arguments.into(), field, package, folder })
    }

    /// Saves a request under `name`, and returns what both answer to it.
    fn add_request(&self, name: &str, request: &Value) -> Result<Value> {
        fs::write(self.folder.path().join(format!("{name}.json")), request.to_string())?;
        let answer = self.ours("eval", name)?[self.field].take();
        let theirs = &self.theirs("eval", name)?["result"][0]["expressions"][0]["value"];
        ensure!(answer == *theirs, "the two answer differently");
        Ok(answer)
    }

    fn own_micros(&self, name: &str) -> Result<f64> {
        self.ours("bench", name)?["meanMicros"].as_f64().context("no mean")
    }

    /// OPA's time and ours, from the round with the median ratio.
    fn compare(&self, name: &str) -> Result<(f64, f64)> {
        median_pair(|| {
            let timed = self.theirs("bench --metrics=false --benchmem=false", name)?;
            let (nanos, calls) = timed["T"].as_f64().zip(timed["N"].as_f64()).context("no time")?;
            Ok((nanos / calls / 1e3, self.own_micros(name)?))
        })
    }

    fn ours(&self, verb: &str, name: &str) -> Result<Value> {
        self.run(&trimtab()?, &format!("{verb} {} --input {name}.json -o json", self.arguments))
    }

    fn theirs(&self, verb: &str, name: &str) -> Result<Value> {
        let flags = format!("--data rule.rego --input {name}.json --format json");
        self.run(&tool("opa")?, &format!("{verb} {flags} data.{}.{}", self.package, self.field))
    }

    fn run(&self, program: &Path, line: &str) -> Result<Value> {
        let output =
            Command::new(program).args(line.split(' ')).current_dir(&self.folder).output()?;
        ensure!(output.status.success(), "{line}: {output:?}");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// Makes a request with `count` migrations, five for each resource. Every third resource has one
/// running.
fn migrations(count: usize) -> Value {
    let migration = |index: usize| {
        let meta = json!({"name": format!("migration-{index:05}"), "created": format!("2026-01-10T{:02}:{:02}:00Z", index * 7 % 24, index * 13 % 60)});
        json!({"meta": meta, "target": format!("kind{}s.example.test", index / 5), "phase": if index.is_multiple_of(15) { "running" } else { "pending" }})
    };
    json!({"migrations": (0..count).map(migration).collect::<Value>()})
}

pub fn promotion() -> Result<()> {
    let rule = Rule::new("promotion", "promotion", "promote", include_str!("../promotion.rego"))?;
    for count in [10, 1_000, 10_000] {
        rule.add_request(&count.to_string(), &migrations(count))?;
    }
    for (count, target) in [("10", 5.0), ("1000", 10.0)] {
        let (opa, own) = rule.compare(count)?;
        let (work, measured) =
            (format!("promotion over {count} migrations"), format!("{own:.1} µs; OPA {opa:.1} µs"));
        report(&work, measured, opa / own, "× faster", Target::AtLeast(target));
    }
    let (large, small) = median_pair(|| Ok((rule.own_micros("10000")?, rule.own_micros("1000")?)))?;
    let measured = format!("{large:.0} µs; over 1,000, {small:.0} µs");
    report("promotion over 10000 migrations", measured, large / small, "×", Target::AtMost(12.0));
    Ok(())
}

/// A guard's request about ten pods, of which five have been updated and available since 14:00.
fn pods(now: &str, settings: &Value) -> Value {
    let pod = |index: u32| {
        let labels = json!({"app": "db", "controller-revision-hash": "db-7c9f5d8b6", "statefulset.kubernetes.io/pod-name": format!("db-{index}")});
        json!({"index": index, "labels": labels, "node": format!("node-{index}"), "updated": index >= 5, "availableSince": "2026-01-10T14:00:00Z"})
    };
    json!({
        "context": {"now": now, "settings": settings, "extra": {"mode": "Guard"}},
        "replicas": 10,
        "numBatches": 2,
        "released": 5,
        "releasedAt": "2026-01-10T13:59:00Z",
        "pods": (0..10).map(pod).collect::<Value>(),
    })
}

pub fn guards() -> Result<()> {
    let when = "request.pods.exists(p, p.updated && has(p.availableSince) && now - p.availableSince < duration('60s'))";
    for (language, plugin, settings, most) in [
        ("CEL", "cel", json!({"rules": [{"when": when, "then": "wait"}]}), 1_000.0),
        ("Rust", "soak", json!({"seconds": 60}), 50.0),
    ] {
        let arguments = format!("batch --plugin builtin:{plugin}");
        let rule = Rule::new(&arguments, "soak", "gate", include_str!("../soak.rego"))?;
        ensure!(rule.add_request("early", &pods("2026-01-10T14:00:30Z", &settings))? == "wait");
        // This one is timed, because every pod must be looked at.
        ensure!(rule.add_request("late", &pods("2026-01-10T14:05:00Z", &settings))? == "proceed");
        let (opa, own) = rule.compare("late")?;
        let work = format!("a guard in {language}, on 10 pods");
        report(&work, format!("OPA {opa:.1} µs"), own, " µs", Target::AtMost(most));
    }
    Ok(())
}

/// Measures several pairs, and returns the one with the median ratio. A machine's speed drifts, so
/// only neighbours in time are compared.
fn median_pair(measure: impl Fn() -> Result<(f64, f64)>) -> Result<(f64, f64)> {
    let mut pairs = (0..ROUNDS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    Ok(pairs[ROUNDS / 2])
}
