//! How soon the host acts on a change.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use trimtab_engine::{Digest, Engine, builtin};
use trimtab_harness::{
    ControlPlane, POLICIES, ROLLUPS, Setup, condition,
    stateful_set::{PODS, SETS, Set, image_of},
};

use crate::{Target, all_ready, cluster, host, median, realistic, report};

const REPLICAS: u32 = 31;
const SWAPS: u32 = 11;
/// The pause between samples, so that each starts in a quiet cluster.
const PAUSE: Duration = Duration::from_millis(300);

type Changes = BoxStream<'static, Result<Value, watcher::Error>>;

fn changes(plane: &ControlPlane, resource: &ApiResource, config: watcher::Config) -> Changes {
    let api = Api::<DynamicObject>::all_with(plane.client.clone(), resource);
    watcher::watcher(api, config).applied_objects().map_ok(|object| json!(object)).boxed()
}

async fn next(changes: &mut Changes, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    let found = async {
        while let Some(object) = changes.try_next().await? {
            if holds(&object) {
                return Ok(object);
            }
        }
        anyhow::bail!("the watch ended")
    };
    tokio::time::timeout(Duration::from_secs(60), found).await?
}

fn partition(value: u32) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"partition": value}}})
}

/// For each set, milliseconds from sending a pod's readiness to seeing the next partition, in batches
/// of one pod. The sets take turns, so that a machine whose speed drifts favours neither.
async fn time_batches(plane: &ControlPlane, names: [&str; 2]) -> Result<[Vec<f64>; 2]> {
    let resource = ApiResource::erase::<StatefulSet>(&());
    let mut sets = changes(plane, &resource, watcher::Config::default());
    next(&mut sets, |_| true).await?;
    let mut millis = [Vec::new(), Vec::new()];
    for index in (1..REPLICAS).rev() {
        for (name, samples) in names.into_iter().zip(&mut millis) {
            for name in names {
                plane.wait_for(SETS, name, is_quiet).await?;
            }
            let pod = format!("{name}-{index}");
            plane.wait_for(PODS, &pod, |pod| image_of(pod) == "v2").await?;
            tokio::time::sleep(PAUSE).await;
            let started = Instant::now();
            let released = next(&mut sets, |set| {
                set["metadata"]["name"] == name
                    && set["spec"]["updateStrategy"]["rollingUpdate"]["partition"] == index - 1
            });
            tokio::try_join!(realistic::make_ready(plane, &pod), released)?;
            samples.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    Ok(millis)
}

/// Whether Kubernetes has replaced every pod that is released.
fn is_quiet(set: &Value) -> bool {
    let held = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
    set["status"]["updatedReplicas"] == u64::from(REPLICAS).saturating_sub(held)
}

/// Rolls out `set` with no checks, guards or records, as a baseline for the host.
async fn bare_loop(set: Set<'_>) -> Result<()> {
    let mut pods = changes(
        set.plane,
        &ApiResource::erase::<Pod>(&()),
        watcher::Config::default().labels(&format!("app={}", set.name)),
    );
    for index in (1..REPLICAS).rev() {
        let name = format!("{}-{index}", set.name);
        next(&mut pods, |pod| {
            pod["metadata"]["name"] == name
                && image_of(pod) == "v2"
                && condition(pod, "Ready")["status"] == "True"
        })
        .await?;
        set.edit(partition(index - 1)).await?;
    }
    Ok(())
}

pub async fn to_a_batch() -> Result<()> {
    time_release("a batch's last pod ready, to the next partition", &[]).await?;
    let freeze = json!({"freeze": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "freeze"}});
    let rule = json!({"when": "request.pods.exists(p, p.restarts > 3)", "then": "abort"});
    let guards = [
        json!({"plugin": "builtin:soak", "settings": {"seconds": 60}}),
        json!({"plugin": "builtin:rollout-window", "references": freeze}),
        json!({"plugin": "builtin:cel", "settings": {"rules": [rule]}}),
    ];
    time_release("the same, with three guards", &guards).await
}

async fn time_release(work: &str, guards: &[Value]) -> Result<()> {
    let plane = cluster(realistic::FEW_CONTROLLERS).await?;
    let [ours, bare] = ["ours", "bare"].map(|name| Set { plane: &plane, name });
    let _kubelets = [ours, bare].map(|set| realistic::kubelet(set, realistic::Duties::StopOnly));
    for set in [ours, bare] {
        realistic::create_set(set, REPLICAS).await?;
        for index in 0..REPLICAS {
            plane.wait_for(PODS, &format!("{}-{index}", set.name), |_| true).await?;
            realistic::make_ready(&plane, &format!("{}-{index}", set.name)).await?;
        }
        plane
            .wait_for(SETS, set.name, |set| set["status"]["availableReplicas"] == REPLICAS)
            .await?;
    }
    let _host = host(&plane, &[]).await?;
    for (number, mut guard) in guards.iter().cloned().enumerate() {
        (guard["decision"], guard["mode"]) = ("batch".into(), "Guard".into());
        plane.create_ours(POLICIES, "DecisionPolicy", &format!("guard-{number}"), guard).await?;
    }
    all_ready(&plane, POLICIES).await?;
    ours.create_rollout(json!({"numBatches": REPLICAS})).await?;
    ours.reaches("Holding").await?;
    bare.edit(partition(REPLICAS - 1)).await?;
    tokio::try_join!(realistic::set_image(ours, "v2"), realistic::set_image(bare, "v2"))?;
    let (millis, ()) =
        tokio::try_join!(time_batches(&plane, [ours.name, bare.name]), bare_loop(bare))?;
    let [own, theirs] = millis.map(median);
    report(
        work,
        format!("{own:.1} ms; a bare loop {theirs:.1} ms"),
        own / theirs,
        "×",
        Target::AtMost(1.5),
    );
    Ok(())
}

/// A policy in a ConfigMap, and a rollup that it decides on.
pub struct Swapper<'a> {
    plane: &'a ControlPlane,
    rollups: Changes,
}

impl<'a> Swapper<'a> {
    pub async fn new(plane: &'a ControlPlane) -> Result<Self> {
        plane
            .create_ours(
                POLICIES,
                "DecisionPolicy",
                "p",
                json!({"decision": "conditions", "plugin": "configmap:p/plugin.wasm"}),
            )
            .await?;
        plane.create_ours(ROLLUPS, "StatusRollup", "r", json!({})).await?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "trimtab.dev",
            "v1alpha1",
            "StatusRollup",
        ));
        Ok(Self { plane, rollups: changes(plane, &resource, watcher::Config::default()) })
    }

    /// `union` with a custom section, so that it has a digest of its own and must be compiled.
    pub fn variant(number: u32) -> Result<Vec<u8>> {
        Ok([
            builtin::bytes("union").ok().context("no union")?,
            &[0, 6, 1, b'n'],
            &number.to_le_bytes(),
        ]
        .concat())
    }

    /// Ends when the rollup's status shows a decision by `bytes`.
    pub async fn swap(&mut self, bytes: &[u8]) -> Result<()> {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "p"}, "binaryData": {"plugin.wasm": BASE64_STANDARD.encode(bytes)}});
        self.plane.apply("/api/v1/namespaces/trimtab-system/configmaps", "bench", &object).await?;
        let digest = Digest::of(bytes).to_string();
        next(&mut self.rollups, |rollup| rollup["status"]["decidedBy"]["digest"] == digest)
            .await
            .map(drop)
    }
}

pub async fn to_a_swap() -> Result<()> {
    let plane = cluster(Setup::default()).await?;
    let (_host, engine) = (host(&plane, &[]).await?, Engine::new()?);
    let (mut swapper, mut swaps, mut compiles) =
        (Swapper::new(&plane).await?, Vec::new(), Vec::new());
    for number in 0..SWAPS {
        let (bytes, started) = (Swapper::variant(number)?, Instant::now());
        swapper.swap(&bytes).await?;
        swaps.push(started.elapsed().as_secs_f64() * 1e3);
        tokio::time::sleep(PAUSE).await;
        let started = Instant::now();
        engine.load(&bytes)?;
        compiles.push(started.elapsed().as_secs_f64() * 1e3);
    }
    let (swap, compile) = (median(swaps), median(compiles));
    report(
        "ConfigMap written, to its first decision",
        format!("{swap:.0} ms; compiling {compile:.0} ms"),
        swap / compile,
        "×",
        Target::AtMost(2.0),
    );
    report("the same", String::new(), swap / 1e3, " s", Target::AtMost(1.0));
    Ok(())
}
