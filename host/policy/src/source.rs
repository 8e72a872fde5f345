//! Plugins that the host can read without a registry, and noticing when they change.

use std::{borrow::Cow, path::PathBuf, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use trimtab_api::Reason;
use trimtab_engine::{
    builtin,
    files::{FileError, PluginFolder},
};
use trimtab_plan::Cause;
use trimtab_runtime::watch::{
    Watch,
    store::WatchState,
    self,
};

use crate::{PolicyContext, config_map::bytes_in, revision::blocking};

/// Polling, unlike inotify, sees through the symbolic links of a mounted volume and works on NFS.
const FILE_POLL: Duration = Duration::from_millis(250);

pub(crate) type Bytes = Cow<'static, [u8]>;

pub(crate) enum Source {
    Builtin(String),
    File(PluginFolder, PathBuf),
    ConfigMap { watch: Watch<ConfigMap>, place: String, key: String },
}

impl Source {
    pub fn config_map(context: &PolicyContext, name: &str, key: String) -> Self {
        let api = Api::namespaced(context.cluster.watch_client.clone(), &context.namespace);
        let place = format!("the ConfigMap {}/{name}", context.namespace);
        Self::ConfigMap { watch: Watch::start(&place, api, watch::by_name(name)), place, key }
    }

    /// The bytes as they are now, and a future that ends when they may have changed.
    pub async fn read(&self) -> (Result<Bytes, Cause>, BoxFuture<'static, ()>) {
        let unavailable = |message: String| Cause::new(Reason::PluginUnavailable, message);
        let never = std::future::pending().boxed();
        match self {
            Self::Builtin(name) => {
                let bytes = builtin::bytes(name).map_err(|error| unavailable(error.to_string()));
                (bytes.map(Cow::Borrowed), never)
            }
            Self::File(folder, path) => {
                let changed = file_change(folder.clone(), path.clone()).await;
                let (folder, path) = (folder.clone(), path.clone());
                let bytes =
                    blocking(move || folder.read(&path)).await.map_err(|error| match error {
                        FileError::Escapes(_) => {
                            Cause::new(Reason::PathOutsidePluginDir, error.to_string())
                        }
                        FileError::TooLarge(_) => {
                            Cause::new(Reason::PluginTooLarge, error.to_string())
                        }
                        _ => unavailable(error.to_string()),
                    });
                (bytes.map(Cow::Owned), changed)
            }
            Self::ConfigMap { watch, place, key } => {
                watch.until(|store| store.state != WatchState::Starting).await;
                let found = watch.store().only();
                let (watch, seen) = (watch.clone(), version(&found));
                let changed =
                    async move { watch.until(|store| version(&store.only()) != seen).await }
                        .boxed();
                let bytes = match found {
                    Ok(Some(config_map)) => {
                        bytes_in(&config_map, key).map_err(|why| format!("{place} {why}"))
                    }
                    Ok(None) => Err(format!("{place} does not exist")),
                    Err(cause) => Err(cause),
                };
                (bytes.map(Cow::Owned).map_err(unavailable), changed)
            }
        }
    }
}

/// The resourceVersion of a ConfigMap, if it exists and can be read.
fn version(found: &Result<Option<Arc<ConfigMap>>, String>) -> Result<Option<String>, String> {
    Ok(found.clone()?.and_then(|config_map| config_map.resource_version()))
}

async fn file_change(folder: PluginFolder, path: PathBuf) -> BoxFuture<'static, ()> {
    let stamp = move || {
        let (folder, path) = (folder.clone(), path.clone());
        blocking(move || folder.stamp(&path))
    };
    let seen = stamp().await;
    Box::pin(async move {
        while stamp().await == seen {
            tokio::time::sleep(FILE_POLL).await;
        }
    })
}
