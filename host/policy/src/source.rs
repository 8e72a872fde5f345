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
use trimtab_runtime::{
    client::Cluster,
    error::failure,
    watch::{self, Watch, store::WatchState},
};

use crate::{
    blocking::blocking,
    fetched::Bytes,
    parts::{self, ReadError},
};

/// Polling, unlike inotify, sees through the symbolic links of a mounted volume and works on NFS.
const FILE_POLL: Duration = Duration::from_millis(250);

/// A plugin's parts are not watched. Git's tools may create them after the ConfigMap that lists them.
const PARTS_RETRY: Duration = Duration::from_secs(5);

/// Ends when it is worth reading a plugin again.
pub type SourceChange = BoxFuture<'static, ()>;

/// The change of a source that never changes.
pub fn never() -> SourceChange {
    std::future::pending().boxed()
}

/// A place that has a plugin.
pub enum Source {
    Builtin(String),
    File(PluginFolder, PathBuf),
    /// `place` names the ConfigMap in messages.
    ConfigMap {
        watch: Watch<ConfigMap>,
        api: Box<Api<ConfigMap>>,
        place: String,
        key: String,
    },
}

impl Source {
    /// Starts to watch one ConfigMap.
    pub fn config_map(cluster: &Cluster, namespace: &str, name: &str, key: String) -> Self {
        let watched = Api::namespaced(cluster.watch_client.clone(), namespace);
        let place = format!("the ConfigMap {namespace}/{name}");
        let watch = Watch::start(&place, watched, watch::by_name(name));
        Self::ConfigMap {
            watch,
            api: Box::new(Api::namespaced(cluster.client.clone(), namespace)),
            place,
            key,
        }
    }

    /// The bytes as they are now, and when they may have changed.
    pub async fn read(&self) -> (Result<Bytes, Cause>, SourceChange) {
        match self {
            Self::Builtin(name) => {
                let bytes = builtin::bytes(name).map_err(|error| unavailable(error.to_string()));
                (bytes.map(Cow::Borrowed), never())
            }
            Self::File(folder, path) => {
                // The file's stamp is taken first, so a write during the read counts as a change.
                let changed = file_change(folder.clone(), path.clone()).await;
                let (folder, path) = (folder.clone(), path.clone());
                let bytes = blocking(move || folder.read(&path)).await;
                (bytes.map(Cow::Owned).map_err(file_failure), changed)
            }
            Self::ConfigMap { watch, api, place, key } => {
                watch.until(|store| store.state != WatchState::Starting).await;
                let found = watch.store().only();
                let (watch, seen) = (watch.clone(), version(&found));
                let changed =
                    async move { watch.until(|store| version(&store.only()) != seen).await };
                let config_map = match found {
                    Ok(Some(config_map)) => config_map,
                    Ok(None) => {
                        return (
                            Err(unavailable(format!("{place} does not exist"))),
                            changed.boxed(),
                        );
                    }
                    Err(why) => return (Err(unavailable(why)), changed.boxed()),
                };
                let cause = match parts::read(api, &config_map, key).await {
                    Ok(bytes) => return (Ok(Cow::Owned(bytes)), changed.boxed()),
                    Err(ReadError::Damaged(why)) => unavailable(format!("{place} {why}")),
                    Err(ReadError::Request(error)) => {
                        unavailable(failure(&format!("read a part of {place}"), &error).message)
                    }
                };
                let changed_or_due = tokio::time::timeout(PARTS_RETRY, changed).map(drop);
                (Err(cause), changed_or_due.boxed())
            }
        }
    }
}

fn unavailable(message: String) -> Cause {
    Cause::new(Reason::PluginUnavailable, message)
}

fn file_failure(error: FileError) -> Cause {
    let reason = match error {
        FileError::Escapes(_) => Reason::PathOutsidePluginDir,
        FileError::TooLarge(_) => Reason::PluginTooLarge,
        _ => Reason::PluginUnavailable,
    };
    Cause::new(reason, error.to_string())
}

/// The resourceVersion of a ConfigMap, if it exists and can be read.
fn version(found: &Result<Option<Arc<ConfigMap>>, String>) -> Result<Option<String>, String> {
    Ok(found.clone()?.and_then(|config_map| config_map.resource_version()))
}

async fn file_change(folder: PluginFolder, path: PathBuf) -> SourceChange {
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
