//! Elections among hosts. The clock is paused, so a sleep takes no time and only moves it on.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use proptest::prelude::*;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tower::Service;

use super::{
    ControllerKind::{self, Migration, Rollout},
    Elector, LeadershipLost, LeaseError, NAME,
    roster::Duties,
};
use crate::{
    fake_server::{Connection, FakeServer, Network},
    fence::{Fence, Fenced},
};

const LEASE: Duration = Duration::from_secs(15);

type LatestTerm = (Fence, watch::Receiver<Duties>);

struct Host {
    connection: Connection,
    elector: Arc<Elector>,
    /// The fence and duties of its latest term. They stay when the term ends, like the tasks of a
    /// process that has not noticed yet.
    term: Arc<Mutex<Option<LatestTerm>>>,
    losses: Arc<Mutex<Vec<LeadershipLost>>>,
    task: AbortOnDropHandle<()>,
}

impl Host {
    async fn start(server: &FakeServer, wanted: &[ControllerKind]) -> Self {
        let connection = server.connect();
        let elector = Arc::new(Elector::new(connection.cluster(), "home", LEASE, wanted));
        let (term, losses) = (Arc::new(Mutex::new(None)), Arc::new(Mutex::new(Vec::new())));
        let task = tokio::spawn({
            let (elector, latest, losses) = (elector.clone(), term.clone(), losses.clone());
            async move {
                loop {
                    let term = elector.acquire().await;
                    let (fence, duties) = (Fence::default(), watch::Sender::new(term.duties));
                    fence.allow_until(term.deadline);
                    *latest.lock() = Some((fence.clone(), duties.subscribe()));
                    let lost = elector.keep_leading(term.deadline, &fence, &duties).await;
                    losses.lock().push(lost);
                }
            }
        });
        sleep(Duration::from_millis(1)).await;
        Self { connection, elector, term, losses, task: AbortOnDropHandle::new(task) }
    }

    /// The controllers whose writes would leave this host now.
    fn writes_for(&self) -> Vec<ControllerKind> {
        let Some((fence, duties)) = self.term.lock().clone() else { return Vec::new() };
        let inner = tower::service_fn(async |_: http::Request<()>| Ok::<_, ()>(()));
        let write = Fenced { inner, fence }.call(http::Request::put("/").body(()).unwrap());
        if write.now_or_never().is_none() {
            return Vec::new();
        }
        duties.borrow().controllers.iter().copied().collect()
    }
}

async fn leader_and_spare(server: &FakeServer) -> (Host, Host) {
    let hosts = (Host::start(server, &[Rollout]).await, Host::start(server, &[Rollout]).await);
    sleep(LEASE * 10).await;
    assert_eq!((hosts.0.writes_for(), hosts.1.writes_for()), (vec![Rollout], vec![]));
    assert!(hosts.0.losses.lock().is_empty());
    hosts
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_writing_before_another_starts() {
    for network in [Network::Down, Network::Silent, Network::Refusing(503)] {
        let (leader, spare) = leader_and_spare(&FakeServer::default()).await;
        leader.connection.set(network);
        sleep(LEASE * 2 / 3).await;
        assert_eq!((leader.writes_for(), spare.writes_for()), (vec![], vec![]), "{network:?}");
        sleep(LEASE * 2 / 3).await;
        assert_eq!((leader.writes_for(), spare.writes_for()), (vec![], vec![Rollout]));
        assert!(matches!(
            leader.losses.lock()[..],
            [LeadershipLost::NotRenewed(LeaseError::Api(_) | LeaseError::NoAnswer)]
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_or_one_stalled_request_does_not_cost_the_lease() {
    for (network, seconds) in
        [(Network::Down, 5), (Network::Refusing(429), 5), (Network::Silent, 2)]
    {
        let (leader, spare) = leader_and_spare(&FakeServer::default()).await;
        leader.connection.set(network);
        sleep(Duration::from_secs(seconds)).await;
        leader.connection.set(Network::Up);
        sleep(LEASE * 2).await;
        assert_eq!((leader.writes_for(), spare.writes_for()), (vec![Rollout], vec![]));
        assert!(leader.losses.lock().is_empty(), "{network:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_released_is_taken_at_once() {
    let (leader, spare) = leader_and_spare(&FakeServer::default()).await;
    leader.task.abort();
    leader.elector.release().await;
    sleep(Duration::from_millis(1)).await;
    assert_eq!(spare.writes_for(), [Rollout]);
}

#[tokio::test(start_paused = true)]
async fn hosts_with_different_controllers_lead_side_by_side_and_inherit_from_each_other() {
    let server = FakeServer::default();
    let first = Host::start(&server, &[Migration]).await;
    let second = Host::start(&server, &[Migration, Rollout]).await;
    sleep(LEASE * 10).await;
    assert_eq!((first.writes_for(), second.writes_for()), (vec![Migration], vec![Rollout]));
    first.task.abort();
    sleep(LEASE * 2).await;
    assert_eq!((first.writes_for(), second.writes_for()), (vec![], vec![Migration, Rollout]));
    assert!(second.losses.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_term_ends_when_the_lease_is_taken_or_goes_back_in_time() {
    let server = FakeServer::default();
    let host = Host::start(&server, &[Rollout]).await;
    let backup = server.backup();
    sleep(LEASE).await;
    server.restore(backup);
    sleep(LEASE).await;
    assert!(matches!(host.losses.lock()[..], [LeadershipLost::EtcdRestored]));
    assert_eq!(host.writes_for(), [Rollout]);

    let mut lease = server.get(NAME).unwrap();
    lease["spec"]["holderIdentity"] = "another".into();
    server.put(lease);
    sleep(LEASE / 5).await;
    assert!(matches!(host.losses.lock()[..], [_, LeadershipLost::LeaseTaken]));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_is_not_taken_while_its_holder_may_still_write() {
    let server = FakeServer::default();
    let (leader, spare) = leader_and_spare(&server).await;
    leader.connection.set(Network::Silent);
    server.delete(NAME);
    sleep(LEASE * 2 / 3).await;
    assert_eq!(spare.writes_for(), []);
    sleep(LEASE).await;
    assert_eq!((leader.writes_for(), spare.writes_for()), (vec![], vec![Rollout]));
}

fn network() -> impl Strategy<Value = Network> {
    use Network::*;
    prop::sample::select(vec![Up, Up, Down, Silent, Refusing(409), Refusing(503)])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn no_two_hosts_ever_write_for_one_controller(
        faults in prop::collection::vec((0..3_usize, network(), 1..80_u32), 0..10),
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let server = FakeServer::default();
            let hosts = [
                Host::start(&server, &[Migration]).await,
                Host::start(&server, &[Migration, Rollout]).await,
                Host::start(&server, &[Rollout]).await,
            ];
            let writers = || {
                let mut all: Vec<_> = hosts.iter().flat_map(Host::writes_for).collect();
                all.sort();
                all
            };
            for (host, network, ticks) in faults {
                hosts[host].connection.set(network);
                for _ in 0..ticks {
                    sleep(Duration::from_millis(250)).await;
                    assert!(writers().is_sorted_by(|one, next| one < next), "{:?}", writers());
                }
            }
            for host in &hosts {
                host.connection.set(Network::Up);
            }
            sleep(LEASE * 3).await;
            assert_eq!(writers(), [Migration, Rollout]);
        });
    }
}
