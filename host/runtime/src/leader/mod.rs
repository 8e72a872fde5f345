//! Leader election on a Lease, for each controller: see [`roster`]. Times in the Lease are for people:
//! each host measures on its own monotonic clock how long another's entry has been unchanged.

mod kind;
pub mod roster;

use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use trimtab_plan::hash;

pub use self::kind::ControllerKind;
pub use crate::leader::roster::holder;
use crate::{
    client::Cluster,
    error::{describe, status_code},
    executor::write,
    fence::Fence,
    leader::roster::{Duties, Entry, Peers, Roster},
    primary::is_no_older,
    watch::{
        Watch, {self},
    },
};

pub const NAME: &str = "trimtab";
/// Another host's lease may be much shorter than ours.
pub const LONGEST_POLL: Duration = Duration::from_secs(2);
/// Hosts that lead side by side renew the same Lease, so now and then one loses a race.
const CONFLICT_RETRY: Duration = Duration::from_millis(100);

pub struct Elector {
    /// Its clients are not fenced.
    cluster: Cluster,
    namespace: String,
    leases: Api<Lease>,
    /// Only for hearing at once that a host has come or gone.
    watch: Watch<Lease>,
    identity: String,
    duration: Duration,
    wanted: Vec<ControllerKind>,
    peers: Mutex<Peers>,
    /// The Lease as this host last wrote it.
    written: Mutex<Lease>,
}

impl Elector {
    pub fn new(
        cluster: Cluster,
        namespace: &str,
        duration: Duration,
        wanted: &[ControllerKind],
    ) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let unique = hash::short(&format!("{} {}", std::process::id(), jiff::Timestamp::now()), 12);
        Self {
            identity: format!("{}_{}", host.trim(), unique),
            leases: Api::namespaced(cluster.client.clone(), namespace),
            watch: Watch::start(
                "the Lease",
                Api::namespaced(cluster.watch_client.clone(), namespace),
                watch::by_name(NAME),
            ),
            namespace: namespace.into(),
            cluster,
            duration,
            wanted: wanted.into(),
            peers: Mutex::default(),
            written: Mutex::default(),
        }
    }

    fn retry(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// The last third of the lease is left for writes that are on their way.
    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn seconds(&self) -> i32 {
        self.duration.as_secs_f64().ceil() as i32
    }

    /// Ends when a host comes or goes after this call.
    fn roster_changed(&self) -> BoxFuture<'static, ()> {
        self.watch.next_change(|lease| roster::read(lease, 0).into_keys().collect::<Vec<_>>())
    }

    /// The other hosts that may still be acting. If the Lease was deleted, they may not know yet.
    fn others(&self, lease: Option<&Lease>) -> Roster {
        let (mut peers, now) = (self.peers.lock(), Instant::now());
        let Some(lease) = lease else {
            // Their last renewal may be later than the last that we saw.
            return peers.alive_at(now.checked_sub(self.retry()).unwrap_or(now));
        };
        let mut others = roster::read(lease, self.seconds());
        others.remove(&self.identity);
        peers.observe(others, now);
        peers.alive_at(now)
    }

    /// Ends when this host leads for some controller, with the time until which it may write.
    pub async fn acquire(&self) -> (Instant, Duties) {
        let mut said = String::new();
        loop {
            let released = self.roster_changed();
            let attempt = async {
                let lease = self.leases.get_opt(NAME).await?;
                let others = self.others(lease.as_ref());
                if lease.is_none() && !others.is_empty() {
                    return Ok(Err(
                        "standing by: the Lease was deleted, and its holder may not know".into(),
                    ));
                }
                let free = Duties::beside(&others, &self.wanted, false).controllers;
                if free.is_empty() && !others.is_empty() {
                    return Ok(Err(standing_by(&others)));
                }
                self.write(lease, others).await.map(Ok)
            };
            let news = match tokio::time::timeout(self.term(), attempt).await {
                Ok(Ok(Ok(term))) => return term,
                Ok(Ok(Err(waiting))) => waiting,
                Ok(Err(error)) if status_code(&error) == Some(409) => said.clone(),
                Ok(Err(error)) => format!(
                    "cannot take the Lease {}/{NAME}: {}; will keep trying",
                    self.namespace,
                    describe(&error)
                ),
                Err(_) => "the API server does not answer; will keep trying".into(),
            };
            if news != said {
                tracing::info!("{news}");
                said = news;
            }
            let _ = tokio::time::timeout(self.retry().min(LONGEST_POLL), released).await;
        }
    }

    /// Renews the Lease, moving `fence` along and adding to `duties` what other hosts leave. Ends with
    /// the cause when this host no longer leads.
    pub async fn hold(
        &self,
        mut deadline: Instant,
        fence: &Fence,
        duties: &tokio::sync::watch::Sender<Duties>,
    ) -> String {
        let mut trouble = "the process did not run".to_owned();
        let mut roster_changed = self.roster_changed();
        loop {
            let renewal = async {
                // It must look often enough to notice that another host has died.
                let is_alone = self.peers.lock().is_empty();
                let usual_pause =
                    if is_alone { self.retry() } else { self.retry().min(LONGEST_POLL) };
                let mut pause = usual_pause;
                loop {
                    let _ = tokio::time::timeout(pause, &mut roster_changed).await;
                    (pause, roster_changed) = (usual_pause, self.roster_changed());
                    let attempt = async {
                        let lease = self.leases.get_opt(NAME).await?;
                        let others = self.others(lease.as_ref());
                        match lease.as_ref().and_then(|lease| self.why_term_ends(lease)) {
                            Some(cause) => Ok(Err(cause)),
                            None => self.write(lease, others).await.map(Ok),
                        }
                    };
                    // One stalled connection must not cost the lease.
                    match tokio::time::timeout(self.term() / 2, attempt).await {
                        Ok(Ok(renewed)) => return renewed,
                        Ok(Err(error)) => {
                            if status_code(&error) == Some(409) {
                                pause = CONFLICT_RETRY;
                            }
                            trouble = describe(&error);
                        }
                        Err(_) => trouble = "the API server does not answer".into(),
                    }
                }
            };
            match tokio::time::timeout_at(deadline.into(), renewal).await {
                Ok(Ok((_, new))) if !new.controllers.is_superset(&duties.borrow().controllers) => {
                    return "another host has taken one of its controllers".into();
                }
                // Past the deadline, the fence may have stopped a write for good.
                Ok(Ok((later, new))) if Instant::now() < deadline => {
                    fence.allow_until(later);
                    if Instant::now() < std::mem::replace(&mut deadline, later) {
                        duties.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
                        continue;
                    }
                }
                Ok(Err(cause)) => return cause.into(),
                _ => {}
            }
            return format!("the Lease was not renewed in time: {trouble}");
        }
    }

    fn why_term_ends(&self, read: &Lease) -> Option<&'static str> {
        if !self.is_listed_in(read) {
            return Some("the Lease was taken");
        }
        // Watches would wait in silence for versions that are yet to come. A new term lists afresh.
        if !is_no_older(read, &self.written.lock()) {
            return Some("the Lease has gone back in time, so etcd seems to have been restored");
        }
        None
    }

    fn is_listed_in(&self, lease: &Lease) -> bool {
        roster::read(lease, self.seconds()).contains_key(&self.identity)
    }

    /// Takes or renews `read`, for each wanted controller that `others` do not run. The term counts
    /// from before the request left.
    async fn write(&self, read: Option<Lease>, others: Roster) -> kube::Result<(Instant, Duties)> {
        let deadline = Instant::now() + self.term();
        let free = Duties::beside(&others, &self.wanted, false).controllers;
        let entry = Entry {
            controllers: Some(free.iter().map(|controller| controller.name().into()).collect()),
            renewal: jiff::Timestamp::now().to_string(),
            lease_duration_seconds: self.seconds(),
        };
        let (mut lease, mut all) = (read.unwrap_or_default(), others.clone());
        all.insert(self.identity.clone(), entry);
        lease.metadata.name = Some(NAME.into());
        roster::write(&mut lease, &all);
        let written = match lease.resource_version() {
            Some(_) => self.leases.replace(NAME, &write::post_params(), &lease).await?,
            None => write::create_at_home(&self.cluster.client, &self.namespace, &lease).await?,
        };
        let is_holder = holder(&written) == Some(&self.identity);
        let duties = Duties::beside(&others, &self.wanted, is_holder);
        self.peers.lock().observe(others, Instant::now());
        *self.written.lock() = written;
        Ok((deadline, duties))
    }

    /// Lets another host lead at once. Call it when no write is in flight.
    pub async fn release(&self) {
        // Another host's renewal, or one of ours that was given up on, may land in between.
        for _ in 0..5 {
            let released = async {
                let lease = self.leases.get_opt(NAME).await?;
                let Some(mut lease) = lease.filter(|lease| self.is_listed_in(lease)) else {
                    return Ok(());
                };
                let others = self.others(Some(&lease));
                roster::write(&mut lease, &others);
                self.leases.replace(NAME, &write::post_params(), &lease).await.map(drop)
            };
            match released.await {
                Err(error) if status_code(&error) == Some(409) => {}
                Err(error) => {
                    return tracing::warn!(error = describe(&error), "cannot release the Lease");
                }
                Ok(()) => return,
            }
        }
    }
}

/// Why a host has nothing to do.
fn standing_by(others: &Roster) -> String {
    let describe = |(identity, entry): (&String, &Entry)| match &entry.controllers {
        Some(names) => {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            format!("{identity:?} leads for {}", names.join(", "))
        }
        None => format!(
            "{identity:?} leads, and is too old to share the Lease: the resources of any controller \
            that it does not run go unserved until it is upgraded or stopped"
        ),
    };
    format!("standing by: {}", others.iter().map(describe).collect::<Vec<_>>().join("; "))
}
