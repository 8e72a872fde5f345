//! Leader election on a Lease, for each controller: see [`roster`]. Times in the Lease are for people:
//! each host measures on its own monotonic clock how long another's entry has been unchanged.

mod error;
mod kind;
pub mod roster;
#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use trimtab_plan::hash;

pub use self::{
    error::{LeadershipLost, LeaseError},
    kind::ControllerKind,
    roster::holder,
};
use crate::{
    client::Cluster,
    executor::write,
    fence::Fence,
    leader::roster::{Duties, Entry, Peers, Roster},
    primary::is_no_older,
    watch::{self, Watch},
};

/// The name of the Lease.
pub const NAME: &str = "trimtab";
/// Another host's lease may be much shorter than ours.
pub const LONGEST_POLL: Duration = Duration::from_secs(2);
/// Hosts that lead side by side renew the same Lease, so now and then one loses a race.
const CONFLICT_RETRY: Duration = Duration::from_millis(100);

/// What one acquisition or renewal of the Lease allows.
pub struct Term {
    /// The time until which this host may write.
    pub deadline: Instant,
    pub duties: Duties,
}

enum Attempt {
    Leading(Term),
    /// Other hosts have every wanted controller. The text says so for the log.
    StandingBy(String),
}

enum Renewal {
    Renewed(Term),
    Lost(LeadershipLost),
}

/// Takes part in the election for one host.
pub struct Elector {
    /// Its clients are not fenced.
    cluster: Cluster,
    namespace: String,
    leases: Api<Lease>,
    /// This is only for hearing at once that a host has come or gone.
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

    fn retry_period(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// The last third of the lease is left for writes that are on their way.
    fn term_length(&self) -> Duration {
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
            return peers.alive_at(now.checked_sub(self.retry_period()).unwrap_or(now));
        };
        let mut others = roster::read(lease, self.seconds());
        others.remove(&self.identity);
        peers.observe(others, now);
        peers.alive_at(now)
    }

    /// Ends when this host leads for some controller.
    pub async fn acquire(&self) -> Term {
        let mut last_logged = String::new();
        loop {
            let roster_changed = self.roster_changed();
            let message = match within(self.term_length(), self.try_acquire()).await {
                Ok(Attempt::Leading(term)) => return term,
                Ok(Attempt::StandingBy(why)) => format!("standing by: {why}"),
                // Another host was quicker, and the next attempt will say which.
                Err(error) if error.is_conflict() => last_logged.clone(),
                Err(error @ LeaseError::NoAnswer) => format!("{error}; will keep trying"),
                Err(error) => format!(
                    "cannot take the Lease {}/{NAME}: {error}; will keep trying",
                    self.namespace
                ),
            };
            if message != last_logged {
                tracing::info!("{message}");
                last_logged = message;
            }
            let _ = timeout(self.retry_period().min(LONGEST_POLL), roster_changed).await;
        }
    }

    async fn try_acquire(&self) -> Result<Attempt, LeaseError> {
        let lease = self.leases.get_opt(NAME).await?;
        let others = self.others(lease.as_ref());
        if !others.is_empty() {
            if lease.is_none() {
                let why = "the Lease was deleted, and its holder may not know";
                return Ok(Attempt::StandingBy(why.into()));
            }
            if Duties::beside(&others, &self.wanted, false).controllers.is_empty() {
                return Ok(Attempt::StandingBy(roster::describe(&others)));
            }
        }
        Ok(Attempt::Leading(self.write(lease, others).await?))
    }

    /// Renews the Lease, moving `fence` along and adding to `duties` what other hosts leave. It ends
    /// when this host no longer leads. `deadline` is that of the [`Term`] that was acquired.
    pub async fn keep_leading(
        &self,
        mut deadline: Instant,
        fence: &Fence,
        duties: &tokio::sync::watch::Sender<Duties>,
    ) -> LeadershipLost {
        let mut roster_changed = self.roster_changed();
        let mut last_error = LeaseError::ProcessPaused;
        loop {
            let renewal = self.renew(&mut roster_changed, &mut last_error);
            let term = match timeout_at(deadline, renewal).await {
                Ok(Renewal::Renewed(term)) => term,
                Ok(Renewal::Lost(why)) => return why,
                Err(_elapsed) => return LeadershipLost::NotRenewed(last_error),
            };
            if !term.duties.controllers.is_superset(&duties.borrow().controllers) {
                return LeadershipLost::ControllerTaken;
            }
            // Past the deadline, the fence may have stopped a write for good, so the term must end.
            // The process can be paused at any point, which is why the clock is read on both sides.
            if Instant::now() >= deadline {
                return LeadershipLost::NotRenewed(last_error);
            }
            fence.allow_until(term.deadline);
            if Instant::now() >= deadline {
                return LeadershipLost::NotRenewed(last_error);
            }
            deadline = term.deadline;
            if *duties.borrow() != term.duties {
                duties.send_replace(term.duties);
            }
        }
    }

    /// Waits until a renewal is due, and tries it until the API server answers.
    async fn renew(
        &self,
        roster_changed: &mut BoxFuture<'static, ()>,
        last_error: &mut LeaseError,
    ) -> Renewal {
        // With other hosts about, it must look often enough to notice that one has died.
        let is_alone = self.peers.lock().is_empty();
        let period = self.retry_period();
        let usual_pause = if is_alone { period } else { period.min(LONGEST_POLL) };
        let mut pause = usual_pause;
        loop {
            let _ = timeout(pause, &mut *roster_changed).await;
            *roster_changed = self.roster_changed();
            // One stalled connection must not cost the lease.
            match within(self.term_length() / 2, self.try_renew()).await {
                Ok(renewal) => return renewal,
                Err(error) => {
                    pause = if error.is_conflict() { CONFLICT_RETRY } else { usual_pause };
                    *last_error = error;
                }
            }
        }
    }

    async fn try_renew(&self) -> Result<Renewal, LeaseError> {
        let lease = self.leases.get_opt(NAME).await?;
        let others = self.others(lease.as_ref());
        if let Some(lease) = &lease {
            if !self.is_listed_in(lease) {
                return Ok(Renewal::Lost(LeadershipLost::LeaseTaken));
            }
            if !is_no_older(lease, &self.written.lock()) {
                return Ok(Renewal::Lost(LeadershipLost::EtcdRestored));
            }
        }
        Ok(Renewal::Renewed(self.write(lease, others).await?))
    }

    fn is_listed_in(&self, lease: &Lease) -> bool {
        roster::read(lease, self.seconds()).contains_key(&self.identity)
    }

    /// Takes or renews `read`, for each wanted controller that `others` do not run. The term counts
    /// from before the request left.
    async fn write(&self, read: Option<Lease>, others: Roster) -> kube::Result<Term> {
        let deadline = Instant::now() + self.term_length();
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
        Ok(Term { deadline, duties })
    }

    /// Lets another host lead at once. Call it when no write is in flight.
    pub async fn release(&self) {
        // Another host's renewal, or one of ours that was given up on, may land in between.
        for _ in 0..5 {
            match self.try_release().await {
                Ok(()) => return,
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    tracing::warn!(error = error.to_string(), "cannot release the Lease");
                    return;
                }
            }
        }
    }

    async fn try_release(&self) -> Result<(), LeaseError> {
        if let Some(mut lease) = self.leases.get_opt(NAME).await?
            && self.is_listed_in(&lease)
        {
            let others = self.others(Some(&lease));
            roster::write(&mut lease, &others);
            self.leases.replace(NAME, &write::post_params(), &lease).await?;
        }
        Ok(())
    }
}

async fn within<T>(
    limit: Duration,
    requests: impl Future<Output = Result<T, LeaseError>>,
) -> Result<T, LeaseError> {
    timeout(limit, requests).await.unwrap_or(Err(LeaseError::NoAnswer))
}
