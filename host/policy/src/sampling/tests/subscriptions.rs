//! Sharing, freshness, and following the Secret.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::FutureExt;
use serde_json::json;
use trimtab_runtime::{client::Cluster, fence::Fence};

use super::mock::{Mock, error, scalar, secret_data};
use crate::{
    sampling::{Asker, FreshSample, Query, Sampler, Subscription},
    tests::{api_server::ApiServer, fixture::soon},
};

/// With this interval, a test sees only the first attempt.
const HOUR: u64 = 3600;
const SECRETS: &str = "/api/v1/namespaces/home/secrets";

struct Sources {
    sampler: Sampler,
    api: ApiServer,
}

impl Sources {
    async fn start() -> Self {
        let api = ApiServer::default();
        let config = kube::Config::new(format!("http://{}", api.listen().await).parse().unwrap());
        let connector = trimtab_runtime::connection::Connector::new(config).unwrap();
        let cluster = Cluster::connect(&connector, Fence::default()).unwrap();
        Self { sampler: Sampler::new(&cluster, "home"), api }
    }

    fn put(&self, name: &str, mock: &Mock) {
        let metadata = json!({"name": name, "namespace": "home", "uid": name});
        let secret = json!({"metadata": metadata, "data": secret_data(&[("url", &mock.url)])});
        self.api.put(&format!("{SECRETS}/{name}"), secret);
    }

    fn subscribe(&self, source: &str, text: &str, seconds: u64) -> Subscription {
        let interval = Duration::from_secs(seconds);
        let asker = Asker::Policy;
        self.sampler.subscribe(Query { source: source.into(), text: text.into(), interval, asker })
    }
}

async fn answer(subscription: &Subscription) -> Result<FreshSample, String> {
    subscription.first_answer().await;
    subscription.latest()
}

async fn next_answer(subscription: &Subscription) -> Result<FreshSample, String> {
    soon(subscription.differs_from(&subscription.latest())).await;
    answer(subscription).await
}

fn value(answer: &Result<FreshSample, String>) -> f64 {
    answer.as_ref().unwrap().sample.series[0].value.unwrap()
}

/// A server whose reply depends on how many requests it has had before.
async fn counting(reply: fn(usize) -> String) -> Mock {
    let count = AtomicUsize::new(0);
    Mock::start(move |_| reply(count.fetch_add(1, Ordering::Relaxed))).await
}

#[tokio::test]
async fn equal_queries_share_a_sample_which_goes_with_the_last_of_them() {
    let (sources, mock) = (Sources::start().await, counting(scalar).await);
    sources.put("prom", &mock);
    let [first, second] = [(); 2].map(|()| sources.subscribe("prom", "up", HOUR));
    assert_eq!(first.latest().unwrap_err(), r#"the source "prom": it has not answered yet"#);
    let sample = answer(&first).await.unwrap().sample;
    drop(first);
    assert!(Arc::ptr_eq(&sample, &answer(&second).await.unwrap().sample));
    assert_eq!(value(&answer(&sources.subscribe("prom", "down", HOUR)).await), 1.0);

    drop(second);
    soon(async {
        while sources.api.watches() > 0 || Arc::strong_count(&sample) > 1 {
            tokio::task::yield_now().await;
        }
    })
    .await;
    assert_eq!(value(&answer(&sources.subscribe("prom", "up", HOUR)).await), 2.0);
}

#[tokio::test]
async fn only_other_series_are_a_difference() {
    let sources = Sources::start().await;
    let mock = counting(|count| scalar(count / 2)).await;
    sources.put("prom", &mock);
    let subscription = sources.subscribe("prom", "up", 1);
    let first = answer(&subscription).await;
    assert_eq!([value(&first), value(&next_answer(&subscription).await)], [0.0, 1.0]);
    assert!(subscription.differs_from(&first).now_or_never().is_some());
}

#[tokio::test]
async fn a_failure_replaces_the_sample_and_keeps_its_words_while_only_numbers_change() {
    let sources = Sources::start().await;
    let mock = counting(|count| match count {
        0 | 3.. => scalar(count),
        _ => error(&format!("overloaded, trace f{count}")),
    });
    sources.put("prom", &mock.await);
    let subscription = sources.subscribe("prom", "up", 1);
    assert_eq!(value(&answer(&subscription).await), 0.0);
    assert!(next_answer(&subscription).await.unwrap_err().ends_with("overloaded, trace f1"));
    assert_eq!(value(&next_answer(&subscription).await), 3.0);
}

#[tokio::test]
async fn a_sample_goes_stale_three_intervals_after_its_query_was_sent() {
    let sources = Sources::start().await;
    let mock = counting(|count| if count == 0 { scalar(0) } else { String::new() }).await;
    sources.put("prom", &mock);
    let subscription = sources.subscribe("prom", "up", 1);
    let seen = answer(&subscription).await;
    assert!(seen.as_ref().unwrap().is_fresh());

    // The second query hangs, and its deadline is a second after the first sample goes stale.
    mock.wait_for_count(2).await;
    tokio::time::pause();
    assert!(next_answer(&subscription).await.unwrap_err().contains("older than three intervals"));
    assert!(!seen.unwrap().is_fresh());
    assert!(next_answer(&subscription).await.unwrap_err().contains("did not answer within 3s"));
}

#[tokio::test]
async fn the_secret_is_followed_at_once_and_no_sample_outlives_its_server() {
    let sources = Sources::start().await;
    let subscription = sources.subscribe("prom", "up", HOUR);
    assert!(answer(&subscription).await.unwrap_err().contains("there is no Secret"));
    sources.put("prom", &Mock::always(scalar(1)).await);
    let old = next_answer(&subscription).await;
    assert_eq!(value(&old), 1.0);

    let silent = Mock::always(String::new()).await;
    sources.put("prom", &silent);
    silent.wait_for_count(1).await;
    assert!(subscription.latest().unwrap_err().contains("not answered yet"));
    assert!(!old.unwrap().is_fresh());

    sources.put("prom", &Mock::always(scalar(2)).await);
    assert_eq!(value(&answer(&subscription).await), 2.0);
    sources.api.delete(&format!("{SECRETS}/prom"));
    assert!(next_answer(&subscription).await.unwrap_err().contains("there is no Secret"));
}

#[tokio::test]
async fn a_rollout_may_use_a_source_only_while_it_is_labelled_and_cannot_tell_that_it_exists() {
    let (sources, mock) = (Sources::start().await, Mock::always(scalar(1)).await);
    let interval = Duration::from_secs(HOUR);
    let query = Query { source: "prom".into(), text: "up".into(), interval, asker: Asker::Rollout };
    let refusal = answer(&sources.sampler.subscribe(query.clone())).await.unwrap_err();
    assert!(refusal.ends_with("with the label trimtab.dev/open-to-rollouts=true"), "{refusal}");

    // A policy's equal query shares nothing with it.
    sources.put("prom", &mock);
    let of_policy = sources.subscribe("prom", "up", HOUR);
    assert_eq!(value(&answer(&of_policy).await), 1.0);
    let of_rollout = sources.sampler.subscribe(query);
    assert_eq!(answer(&of_rollout).await.unwrap_err(), refusal);
    assert_eq!(mock.count(), 1);

    let label = |value: &str| {
        let labels = json!({"trimtab.dev/open-to-rollouts": value});
        let metadata =
            json!({"name": "prom", "namespace": "home", "uid": "prom", "labels": labels});
        let secret = json!({"metadata": metadata, "data": secret_data(&[("url", &mock.url)])});
        sources.api.put(&format!("{SECRETS}/prom"), secret);
    };
    label("true");
    assert_eq!(value(&next_answer(&of_rollout).await), 1.0);
    label("false");
    assert_eq!(next_answer(&of_rollout).await.unwrap_err(), refusal);
}

#[tokio::test]
async fn hanging_queries_delay_no_other_of_their_source_or_of_another() {
    let sources = Sources::start().await;
    let hang_if_slow =
        |request: &str| if request.contains("slow") { String::new() } else { scalar(1) };
    let mock = Mock::start(hang_if_slow).await;
    sources.put("busy", &mock);
    sources.put("other", &mock);
    let slow: Vec<_> =
        (0..100).map(|n| sources.subscribe("busy", &format!("slow{n}"), HOUR)).collect();
    mock.wait_for_count(slow.len()).await;
    for source in ["busy", "other"] {
        assert_eq!(value(&answer(&sources.subscribe(source, "up", HOUR)).await), 1.0);
    }
    assert!(slow.iter().all(|one| one.latest().unwrap_err().contains("not answered yet")));
}
