//! Follows the Secret of one source, and keeps a [`Server`] that matches it.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::rollout::OPEN_TO_ROLLOUTS;
use trimtab_runtime::watch::{Watch, by_name, store::Store};

use super::{
    Asker,
    endpoint::{Endpoint, SecretData},
    server::Server,
};
use crate::blocking::blocking;

/// How long the API server may take to show the Secret before the source counts as failing.
pub const SECRET_WAIT: Duration = Duration::from_secs(5);

/// The server, or why the Secret gives none. It is None until the Secret has been read.
type ServerState = Option<Result<Arc<Server>, String>>;

/// Watches one Secret until it is dropped.
pub struct Source {
    /// It changes only when the Secret's data does.
    pub server: watch::Receiver<ServerState>,
    _task: AbortOnDropHandle<()>,
}

impl Source {
    pub fn watch(secrets: Api<Secret>, name: &str, asker: Asker) -> Self {
        let locate = move || std::future::ready(Ok(secrets.clone()));
        let secret = Watch::start_with(format!("Secret {name}"), by_name(name), Some, locate);
        let (sender, server) = watch::channel(None);
        Self { server, _task: AbortOnDropHandle::new(tokio::spawn(follow(secret, asker, sender))) }
    }
}

async fn follow(secret: Watch<Secret>, asker: Asker, server: watch::Sender<ServerState>) {
    let read = |store: &Store<Secret>| read(store, asker);
    let first_read = secret.until(|store| read(store).is_some());
    if tokio::time::timeout(SECRET_WAIT, first_read).await.is_err() {
        server.send_replace(Some(Err("the API server has not shown its Secret yet".into())));
    }
    let mut seen = None;
    loop {
        secret.until(|store| read(store).is_some_and(|now| Some(now) != seen)).await;
        let Some(data) = read(&secret.store()) else { continue };
        seen = Some(data.clone());
        // Making a client reads the system's certificates from disk.
        let connected = blocking(move || {
            let server = Endpoint::parse(&data?).and_then(Server::new);
            server.map(Arc::new).map_err(|why| format!("its Secret {why}"))
        });
        server.send_replace(Some(connected.await));
    }
}

/// The Secret's data. It is None at the start and early in an outage of the API server, when what
/// was last read stands.
fn read(store: &Store<Secret>, asker: Asker) -> Option<Result<SecretData, String>> {
    const NO_SECRET: &str = "there is no Secret of that name in the host's namespace";
    let may_use = |secret: &Secret| {
        asker == Asker::Policy
            || secret.labels().get(OPEN_TO_ROLLOUTS).is_some_and(|value| value == "true")
    };
    Some(match store.snapshot()?.as_deref() {
        Ok([secret, ..]) if may_use(secret) => Ok(secret.data.clone().unwrap_or_default()),
        // The words are the same either way, so that a tenant cannot tell which Secrets exist.
        Ok(_) if asker == Asker::Rollout => {
            Err(format!("{NO_SECRET} with the label {OPEN_TO_ROLLOUTS}=true"))
        }
        Ok(_) => Err(NO_SECRET.into()),
        Err(cause) => Err(cause.message.clone()),
    })
}
