//! How a watch recovers. The clock is paused, so a sleep takes no time and only moves it on.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use proptest::prelude::*;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use trimtab_api::Reason;

use super::{Watch, store::WatchState};
use crate::fake_server::{Connection, FakeServer, Network};

struct Scene {
    server: FakeServer,
    connection: Connection,
    watch: Watch<ConfigMap>,
}

impl Scene {
    /// A live watch of the object `a`, whose version is 11.
    async fn new() -> Self {
        let server = FakeServer::default();
        let connection = server.connect();
        let api = Api::namespaced(connection.client(), "default");
        let watch = Watch::start("ConfigMaps", api, Default::default());
        let scene = Self { server, connection, watch };
        scene.put("a");
        scene.shows(&["a"]).await;
        sleep(Duration::from_secs(1)).await;
        scene
    }

    fn put(&self, name: &str) {
        let metadata = json!({"name": name, "namespace": "default"});
        self.server.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    }

    async fn shows(&self, names: &[&str]) {
        let shown = self.watch.until(|store| {
            store.state == WatchState::Live
                && store.all().map(|object| object.name_any()).eq(names.iter().copied())
        });
        let shown = timeout(Duration::from_secs(300), shown).await;
        assert!(shown.is_ok(), "never {names:?}, after {:?}", self.connection.requests());
    }

    async fn outage(&self, network: Network, lasts: Duration, meanwhile: impl FnOnce()) {
        self.connection.set(network);
        sleep(lasts).await;
        meanwhile();
        self.connection.set(Network::Up);
    }

    fn lists(&self) -> usize {
        self.connection.requests().iter().filter(|request| *request == "list").count()
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_after_a_passing_error_and_lists_anew_after_any_other() {
    let (resumes, lists) = (1, 2);
    for (network, millis, expected_lists) in [
        (Network::Refusing(429), 5_000, resumes),
        (Network::Refusing(500), 100, resumes),
        (Network::Refusing(429), 15_000, resumes),
        (Network::Refusing(503), 500, resumes),
        (Network::Down, 500, resumes),
        (Network::Refusing(429), 60_000, lists),
        (Network::Refusing(503), 10_000, lists),
        (Network::Down, 10_000, lists),
        (Network::Refusing(403), 100, lists),
        (Network::Refusing(404), 100, lists),
        (Network::Refusing(410), 10, lists),
        (Network::Silent, 1_000, lists),
    ] {
        let scene = Scene::new().await;
        scene.put("b");
        scene.shows(&["a", "b"]).await;
        let meanwhile = || {
            scene.server.delete("a");
            scene.put("c");
        };
        scene.outage(network, Duration::from_millis(millis), meanwhile).await;
        scene.shows(&["b", "c"]).await;
        assert_eq!(scene.lists(), expected_lists, "{network:?} for {millis} ms");
        if expected_lists == resumes {
            assert_eq!(scene.connection.requests(), ["list", "watch from 11", "watch from 12"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_watch_is_reopened_and_never_lists_again() {
    let scene = Scene::new().await;
    sleep(Duration::from_secs(3600)).await;
    scene.put("b");
    scene.shows(&["a", "b"]).await;
    assert_eq!(scene.lists(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_expired_in_an_outage_leads_to_a_list() {
    let scene = Scene::new().await;
    let meanwhile = || {
        scene.server.delete("a");
        scene.server.compact();
    };
    scene.outage(Network::Refusing(429), Duration::from_secs(1), meanwhile).await;
    scene.shows(&[]).await;
    assert_eq!(scene.lists(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_watch_does_not_wait_for_versions_that_a_restore_of_etcd_took_back() {
    for network in
        [Network::Down, Network::Refusing(502), Network::Refusing(503), Network::Starting]
    {
        let scene = Scene::new().await;
        let backup = scene.server.backup();
        scene.put("b");
        scene.shows(&["a", "b"]).await;
        scene.connection.set(Network::Down);
        sleep(Duration::from_millis(200)).await;
        scene.outage(network, Duration::from_secs(5), || scene.server.restore(backup)).await;
        scene.shows(&["a"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_no_news_about_the_objects_until_it_has_lasted() {
    let scene = Scene::new().await;
    scene.connection.set(Network::Down);
    sleep(Duration::from_secs(25)).await;
    assert!(matches!(scene.watch.store().current(), Some(Err(_))));
    assert!(scene.watch.store().snapshot().is_none());
    sleep(Duration::from_secs(10)).await;
    let cause = scene.watch.store().snapshot().unwrap().unwrap_err();
    assert_eq!(cause.reason, Reason::ApiError);

    let mended = Instant::now();
    scene.connection.set(Network::Up);
    scene.shows(&["a"]).await;
    assert!(mended.elapsed() <= Duration::from_secs(10), "{:?}", mended.elapsed());
}

#[derive(Clone, Debug)]
enum Step {
    /// Creates the object, or deletes it if it exists.
    Toggle(&'static str),
    Compact,
    Set(Network),
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    use Network::*;
    let networks = vec![Up, Up, Down, Silent, Refusing(403), Refusing(429), Refusing(503)];
    prop_oneof![
        3 => prop::sample::select(vec!["a", "b", "c"]).prop_map(Step::Toggle),
        1 => Just(Step::Compact),
        2 => prop::sample::select(networks).prop_map(Step::Set),
        3 => prop_oneof![0..500_u64, 0..70_000_u64].prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn whatever_happened_the_store_comes_to_match_the_server(steps in prop::collection::vec(step(), 0..20)) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let scene = Scene::new().await;
            for step in steps {
                match step {
                    Step::Toggle(name) if scene.server.get(name).is_some() => scene.server.delete(name),
                    Step::Toggle(name) => scene.put(name),
                    Step::Compact => scene.server.compact(),
                    Step::Set(network) => scene.connection.set(network),
                    Step::Wait(millis) => sleep(Duration::from_millis(millis)).await,
                }
            }
            scene.connection.set(Network::Up);
            scene.put("last");
            let mut names = vec!["a", "b", "c", "last"];
            names.retain(|name| scene.server.get(name).is_some());
            scene.shows(&names).await;
        });
    }
}
