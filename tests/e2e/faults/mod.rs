//! Each controller's main scenario, disturbed at one of its writes. Every change on the way must keep
//! the host's guarantees, and the end must be that of an undisturbed run.
//!
//! Each disturbance strikes at one write drawn by the [`seed`], or with `TRIMTAB_SOAK` at every one.
//! `TRIMTAB_FAULTS=Refusal,HostKilled` keeps only the disturbances so named.

mod driver;
mod eviction;
mod hooks;
mod migration;
mod rollout;
mod rollup;
mod standby;

use std::{io::Write, process::Command, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_engine::Digest;
use trimtab_harness::{
    Host, Setup,
    binaries::OLDEST_KUBERNETES,
    faulty_link::{Fault, FaultyLink},
    until,
};

use crate::fixture::{Cluster, in_repository};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/trimtab-system/leases";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disturbance {
    Link(Fault),
    HostKilled,
    ApiServerRestarted,
    LeaderCutOff,
}

const DISTURBANCES: [Disturbance; 10] = [
    Disturbance::HostKilled,
    Disturbance::Link(Fault::LostReply),
    Disturbance::Link(Fault::Refusal(409)),
    Disturbance::Link(Fault::Refusal(429)),
    Disturbance::Link(Fault::Refusal(500)),
    Disturbance::Link(Fault::CutWatches),
    Disturbance::Link(Fault::ExpiredWatches),
    Disturbance::Link(Fault::StalledWatches(2)),
    Disturbance::LeaderCutOff,
    Disturbance::ApiServerRestarted,
];

trait Scenario: Sized {
    const CONTROLLER: &str;
    /// The path of the writes that must be neither made twice nor given up. Whatever the seed, the host is
    /// killed at each, and loses the reply to each.
    const ALWAYS_STRUCK: Option<&str> = None;

    async fn prepare(cluster: &Cluster, link: &FaultyLink) -> Result<Self>;

    /// Runs to the end with objects called `name`, checks their history, and returns their end state.
    /// Its own requests go through [`patiently`], as the API server may be down.
    async fn play(&self, cluster: &Cluster, name: &str) -> Result<Value>;
}

/// Tries a step until it works. One that was made although its reply was lost counts as done.
async fn patiently<T>(mut step: impl AsyncFnMut() -> Result<T>) -> Result<()> {
    until("a step of the scenario", async || match step().await {
        Err(error) if !error.to_string().contains("already exists") => Err(error),
        _ => Ok(()),
    })
    .await
}

async fn remove(cluster: &Cluster, collection: &str, name: &str) -> Result<()> {
    patiently(async || match cluster.delete(collection, name).await {
        Err(error) if error.to_string().starts_with("404 ") => Ok(()),
        other => other,
    })
    .await
}

/// Without the times and messages, which tell of the way and not of the end.
fn conditions(object: &Value) -> Vec<String> {
    let all = object["status"]["conditions"].as_array().into_iter().flatten();
    let mut said: Vec<_> = all
        .map(|condition| {
            format!("{} {} {}", condition["type"], condition["status"], condition["reason"])
        })
        .collect();
    said.sort();
    said
}

struct Rig<S> {
    scenario: S,
    link: FaultyLink,
    cluster: Cluster,
}

impl<S: Scenario> Rig<S> {
    async fn start(release: Option<&'static str>) -> Result<Self> {
        // So that watches come from etcd, and history outlasts a restart.
        let setup = Setup { api_server: &["--watch-cache=false"], release, ..Setup::default() };
        let (cluster, link) = (Cluster::start_with(setup).await?, FaultyLink::default());
        cluster.write_kubeconfig_through(&link).await?;
        Ok(Self { scenario: S::prepare(&cluster, &link).await?, link, cluster })
    }

    async fn host(&self, kubeconfig: &str, lease: Option<&str>) -> Result<Host> {
        let mut flags = vec!["--kubeconfig", kubeconfig, "--controllers", S::CONTROLLER];
        flags.extend(lease.into_iter().flat_map(|lease| ["--lease-duration", lease]));
        self.cluster.host_with(&flags).await
    }

    /// The end state, with `name` taken out.
    async fn run(&self, name: &str, plan: Option<(usize, Disturbance)>) -> Result<String> {
        let disturbance = plan.map(|(_, disturbance)| disturbance);
        self.link.arm(plan.map(|(at, disturbance)| match disturbance {
            Disturbance::Link(fault) => (at, fault),
            _ => (at, Fault::Silence),
        }));
        // Only here must the Lease run out by itself.
        let is_cut_off = disturbance == Some(Disturbance::LeaderCutOff);
        let mut hosts = vec![self.host("faulty", is_cut_off.then_some("9s")).await?];
        let disturb = async {
            self.link.strike().await;
            match disturbance {
                Some(Disturbance::HostKilled) => {
                    hosts.clear();
                    self.link.mend();
                    hosts.push(self.host("faulty", None).await?);
                }
                Some(Disturbance::ApiServerRestarted) => {
                    self.cluster.restart_api_server()?;
                    self.link.mend();
                }
                Some(Disturbance::LeaderCutOff) => {
                    hosts.push(self.host("host", Some("1h")).await?);
                    hosts[1].logs("INFO leading").await?;
                    let taken: jiff::Timestamp = self.cluster.get(LEASES, "trimtab").await?["spec"]
                        ["acquireTime"]
                        .as_str()
                        .context("no time")?
                        .parse()?;
                    self.link.mend();
                    hosts[0].logs("standing by").await?;
                    let late: Vec<_> =
                        self.link.writes().into_iter().filter(|(_, time)| *time >= taken).collect();
                    ensure!(
                        late.is_empty(),
                        "the old leader wrote after the new one took over: {late:?}"
                    );
                }
                _ => {}
            }
            anyhow::Ok(())
        };
        let (played, ended) = tokio::sync::oneshot::channel::<()>();
        let play = async {
            let _played = played;
            self.scenario.play(&self.cluster, name).await
        };
        // A disturbance that has begun is seen through, even if the scenario ends first.
        let disturb = async {
            let mut disturb = std::pin::pin!(disturb);
            tokio::select! {
                disturbed = &mut disturb => disturbed,
                _ = ended => if self.link.has_struck() { disturb.await } else { Ok(()) },
            }
        };
        let (end, ()) = tokio::try_join!(play, disturb)?;
        hosts.iter().try_for_each(Host::ensure_running)?;
        ensure!(hosts.iter().all(|host| !host.log().contains("panicked")), "the host panicked");
        drop(hosts);
        remove(&self.cluster, LEASES, "trimtab").await?;
        Ok(format!("{end:#}").replace(name, "NAME"))
    }
}

/// `TRIMTAB_SEED`, or else the commit: each commit tries other writes, and a failure can be repeated.
/// Where there is no Git, the time stands in.
fn seed() -> &'static str {
    static SEED: LazyLock<String> = LazyLock::new(|| {
        let named = std::env::var("TRIMTAB_SEED").ok();
        named.or_else(commit).unwrap_or_else(|| jiff::Timestamp::now().as_second().to_string())
    });
    &SEED
}

fn commit() -> Option<String> {
    let mut git = Command::new("git");
    let output = git.args(["rev-parse", "HEAD"]).current_dir(in_repository("")).output().ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).chars().take(12).collect())
}

/// Plays the scenario undisturbed, on the oldest release of Kubernetes that trimtab supports.
async fn plays_on_the_oldest_kubernetes<S: Scenario>() -> Result<()> {
    let rig = Rig::<S>::start(Some(OLDEST_KUBERNETES)).await?;
    assert_eq!(rig.cluster.client.apiserver_version().await?.minor.trim_end_matches('+'), "31");
    rig.run("calms", None).await.map(drop)
}

async fn withstands_faults<S: Scenario>() -> Result<()> {
    let (seed, is_soak) = (seed(), std::env::var_os("TRIMTAB_SOAK").is_some());
    // Past the test runner, which hides what a passing test prints.
    writeln!(std::io::stderr(), "{}: TRIMTAB_SEED={seed}", S::CONTROLLER)?;
    let rig = Rig::<S>::start(None).await?;
    let undisturbed = rig.run("calms", None).await?;
    let writes = rig.link.targets();
    let mut plans = Vec::new();
    for disturbance in DISTURBANCES {
        let digest = Digest::of(format!("{seed} {} {disturbance:?}", S::CONTROLLER).as_bytes());
        let drawn = 1 + usize::from_str_radix(digest.short(8), 16)? % writes;
        plans.extend((1..=writes).filter(|at| is_soak || *at == drawn).map(|at| (at, disturbance)));
    }
    let targets = rig.link.writes().into_iter().filter(|(write, _)| !write.ends_with("/events"));
    for (before, (write, _)) in targets.enumerate() {
        if !is_soak && S::ALWAYS_STRUCK.is_some_and(|path| write.ends_with(path)) {
            let both = [Disturbance::HostKilled, Disturbance::Link(Fault::LostReply)];
            plans.extend(both.map(|disturbance| (before + 1, disturbance)));
        }
    }
    // For good, so that the host must notice the silence.
    plans.extend(is_soak.then_some((1, Disturbance::Link(Fault::StalledWatches(3600)))));

    let only = std::env::var("TRIMTAB_FAULTS").unwrap_or_default();
    plans.retain(|(_, disturbance)| {
        only.split(',').any(|name| format!("{disturbance:?}").contains(name))
    });

    let mut struck = 0;
    for (number, plan) in plans.iter().enumerate() {
        let (at, disturbance) = plan;
        let place = || {
            format!(
                "{disturbance:?} at write {at} (TRIMTAB_SEED={seed}); the writes were {:#?}",
                rig.link.writes().into_iter().map(|(write, _)| write).collect::<Vec<_>>()
            )
        };
        let end = rig.run(&format!("run{number}xs"), Some(*plan)).await.with_context(place)?;
        ensure!(
            end == undisturbed,
            "it ended as {end}\nand not as {undisturbed}\nwith {}",
            place()
        );
        struck += usize::from(rig.link.has_struck());
    }
    // A run can take a few writes fewer than the first did.
    assert!(2 * struck > plans.len(), "only {struck} of {} disturbances struck", plans.len());
    Ok(writeln!(
        std::io::stderr(),
        "{}: {writes} writes; {struck} of {} disturbances struck",
        S::CONTROLLER,
        plans.len()
    )?)
}
