//! Watches and lists the objects that can use a CSI driver.

use std::time::Duration;

use futures::future;
use kube::{Client, api::DynamicObject, runtime::watcher};
use trimtab_api::Reason;
use trimtab_plan::{
    Cause,
    driver::usage::{USER_KINDS, name_if_user, reduce},
};
use trimtab_runtime::{discovery, watch::Watch};

/// A watch for each of [`USER_KINDS`], with the kind.
pub struct UsageWatches([(&'static str, Watch<DynamicObject>); 4]);

impl UsageWatches {
    pub fn start(client: &Client) -> Self {
        Self(USER_KINDS.map(|(api_version, kind)| {
            (
                kind,
                Watch::of_kind(client, api_version, kind, None, watcher::Config::default(), reduce),
            )
        }))
    }

    /// Calls `changed` for ever, with the kind of each object that begins or ceases to use a driver.
    pub async fn on_changes(&self, changed: &impl Fn(&str)) {
        let mut followers = Vec::new();
        for (kind, watch) in &self.0 {
            let drivers_used = |user: &DynamicObject| Some(user.data.clone());
            followers.push(watch.on_changes_of(drivers_used, move || changed(kind)));
        }
        future::join_all(followers).await;
    }

    /// Waits briefly for the first lists, so that a plugin is not told "in use" for want of them.
    pub async fn started(&self) {
        let lists: Vec<_> = self.0.iter().map(|(_, watch)| watch.listed()).collect();
        let _ = tokio::time::timeout(Duration::from_secs(10), future::join_all(lists)).await;
    }

    /// The users of any of `drivers` that the watches show. None unless every watch can tell.
    pub fn watched_users(&self, drivers: &[String]) -> Option<Vec<String>> {
        let mut users = Vec::new();
        for (kind, watch) in &self.0 {
            let objects = watch.store().snapshot_if_served()?.ok()?;
            users.extend(objects.iter().filter_map(|object| name_if_user(kind, object, drivers)));
        }
        Some(users)
    }

    /// The users of any of `drivers`. The watches are believed only if they show some, so an empty
    /// list means that the API server itself has just listed every kind.
    pub async fn users(&self, client: &Client, drivers: &[String]) -> Result<Vec<String>, Cause> {
        let mut users = self.watched_users(drivers).unwrap_or_default();
        if !users.is_empty() {
            return Ok(users);
        }
        for (api_version, kind) in USER_KINDS {
            let is_optional = kind == "VolumeSnapshotContent";
            let served = match discovery::require_kind(client, api_version, kind).await {
                Err(cause) if cause.reason == Reason::NotServed && is_optional => continue,
                other => other?,
            };
            let visit = |object: DynamicObject| {
                users.extend(reduce(object).and_then(|user| name_if_user(kind, &user, drivers)));
            };
            served.for_each_object(client, None, visit).await?;
        }
        Ok(users)
    }
}
