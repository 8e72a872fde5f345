//! Leader election on a Lease. Times in it are for people: each host measures on its own monotonic
//! clock how long the Lease has been unchanged.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, ResourceExt};
use trimtab_engine::Digest;

use crate::cluster::{
    Cluster, describe,
    fence::Fence,
    status_code,
    watch::{self, Watch},
    write,
};

pub const NAME: &str = "trimtab";
/// The holder's lease may be much shorter than ours.
pub const LONGEST_POLL: Duration = Duration::from_secs(2);

pub struct Elector {
    /// Its clients are not fenced.
    cluster: Cluster,
    namespace: String,
    leases: Api<Lease>,
    /// Only for hearing of a release at once.
    watch: Watch<Lease>,
    identity: String,
    duration: Duration,
}

pub fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Elector {
    pub fn new(cluster: Cluster, namespace: &str, duration: Duration) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let unique =
            Digest::of(format!("{} {}", std::process::id(), jiff::Timestamp::now()).as_bytes());
        Self {
            identity: format!("{}_{}", host.trim(), unique.short(12)),
            leases: Api::namespaced(cluster.client.clone(), namespace),
            watch: Watch::start(
                "the Lease",
                Api::namespaced(cluster.watch_client.clone(), namespace),
                watch::by_name(NAME),
            ),
            namespace: namespace.into(),
            cluster,
            duration,
        }
    }

    fn retry(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// The last third of the lease is left for writes that are on their way.
    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    /// Ends when this host leads, with the time until which it may write.
    pub async fn acquire(&self) -> Instant {
        // The other's Lease as last seen, and when it is sure to have run out.
        let mut rival: Option<(Option<String>, Instant)> = None;
        let mut said = String::new();
        loop {
            let released = self.watch.next_change(|lease| holder(lease).map(str::to_owned));
            let attempt = async {
                let lease = self.leases.get_opt(NAME).await?;
                if let Some((lease, other)) = lease.as_ref().and_then(|lease| {
                    Some((lease, holder(lease).filter(|holder| *holder != self.identity)?))
                }) {
                    let seconds = lease
                        .spec
                        .as_ref()
                        .and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
                    rival.take_if(|(version, _)| *version != lease.resource_version());
                    let (_, end) = rival.get_or_insert((
                        lease.resource_version(),
                        Instant::now() + seconds.map_or(self.duration, Duration::from_secs),
                    ));
                    if Instant::now() < *end {
                        return Ok(Err(format!("standing by: {other:?} leads")));
                    }
                } else if lease.is_none()
                    && rival.as_ref().is_some_and(|(_, end)| Instant::now() < *end + self.retry())
                {
                    return Ok(Err(
                        "standing by: the Lease was deleted, and its holder may not know".into(),
                    ));
                }
                self.write(lease).await.map(Ok)
            };
            let news = match tokio::time::timeout(self.term(), attempt).await {
                Ok(Ok(Ok(deadline))) => return deadline,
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

    /// Renews the Lease, moving `fence` along. Ends with the cause when this host no longer leads.
    pub async fn hold(&self, mut deadline: Instant, fence: &Fence) -> String {
        let mut trouble = "the process did not run".to_owned();
        loop {
            let renewal = async {
                loop {
                    tokio::time::sleep(self.retry()).await;
                    let attempt = async {
                        match self.leases.get_opt(NAME).await? {
                            Some(lease) if holder(&lease) != Some(&self.identity) => Ok(None),
                            lease => self.write(lease).await.map(Some),
                        }
                    };
                    // One stalled connection must not cost the lease.
                    match tokio::time::timeout(self.term() / 2, attempt).await {
                        Ok(Ok(renewed)) => return renewed,
                        Ok(Err(error)) => trouble = describe(&error),
                        Err(_) => trouble = "the API server does not answer".into(),
                    }
                }
            };
            match tokio::time::timeout_at(deadline.into(), renewal).await {
                // Past the deadline, the fence may have stopped a write for good.
                Ok(Some(later)) if Instant::now() < deadline => {
                    fence.allow_until(later);
                    if Instant::now() < std::mem::replace(&mut deadline, later) {
                        continue;
                    }
                }
                Ok(None) => return "the Lease was taken".into(),
                _ => {}
            }
            return format!("the Lease was not renewed in time: {trouble}");
        }
    }

    /// Takes or renews `read`. The term counts from before the request left.
    async fn write(&self, read: Option<Lease>) -> kube::Result<Instant> {
        let (deadline, now) =
            (Instant::now() + self.term(), Some(MicroTime(jiff::Timestamp::now())));
        let mut lease = read.unwrap_or_default();
        let old = lease.spec.take().unwrap_or_default();
        let is_ours = old.holder_identity.as_ref() == Some(&self.identity);
        lease.metadata.name = Some(NAME.into());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: if is_ours { old.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                old.lease_transitions.map_or(0, |count| count.saturating_add((!is_ours).into())),
            ),
            ..LeaseSpec::default()
        });
        match lease.resource_version() {
            Some(_) => self.leases.replace(NAME, &write::post_params(), &lease).await?,
            None => write::create_at_home(&self.cluster.client, &self.namespace, &lease).await?,
        };
        Ok(deadline)
    }

    /// Lets another host lead at once. Call it when no write is in flight.
    pub async fn release(&self) {
        // A renewal that was given up on may land in between.
        for _ in 0..3 {
            let released = async {
                match self
                    .leases
                    .get_opt(NAME)
                    .await?
                    .filter(|lease| holder(lease) == Some(&self.identity))
                {
                    Some(lease) => write::patch(
                        &self.leases,
                        &lease,
                        serde_json::json!({"spec": {"holderIdentity": null}}),
                    )
                    .await
                    .map(drop),
                    None => Ok(()),
                }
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
