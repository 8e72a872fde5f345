//! When each dormant standby last had a complete sync. A sync that changes nothing writes nothing,
//! so between changes this is the only record of it.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use parking_lot::Mutex;
use trimtab_api::{Reason, Standby};
use trimtab_decision::Timestamp;
use trimtab_plan::{conditions, time};
use trimtab_runtime::metrics::METRICS;

/// The Unix time of each dormant standby's latest complete sync, by the Standby's UID.
pub type SyncTimes = Arc<Mutex<HashMap<String, i64>>>;

/// One Standby's part in the metric of the oldest sync. Dropping it takes the Standby out.
pub struct Freshness {
    sync_times: SyncTimes,
    uid: String,
    /// A Standby that has never had a complete sync is late from its creation on.
    created: Option<Time>,
    last_complete: Option<Time>,
    /// An active standby is not synced, and so is never late.
    is_dormant: bool,
}

impl Freshness {
    /// Starts from the status, and sets the metric at once in case the first sync never ends.
    pub fn new(sync_times: SyncTimes, standby: &Standby) -> Self {
        let status = standby.status.clone().unwrap_or_default();
        let health = conditions::health(&status.conditions);
        let freshness = Self {
            sync_times,
            uid: standby.uid().unwrap_or_default(),
            created: standby.creation_timestamp(),
            last_complete: status.last_complete_sync,
            is_dormant: health.is_none_or(|(_, cause)| cause.reason != Reason::Activated),
        };
        freshness.update_metric();
        freshness
    }

    /// When the latest complete sync began.
    pub fn last_complete(&self) -> Option<Time> {
        self.last_complete.clone()
    }

    pub fn record_complete_sync(&mut self, started: Timestamp) {
        self.last_complete = Some(time::time(started));
        self.update_metric();
    }

    pub fn set_dormant(&mut self, is_dormant: bool) {
        self.is_dormant = is_dormant;
        self.update_metric();
    }

    fn update_metric(&self) {
        let mut times = self.sync_times.lock();
        match self.last_complete.as_ref().or(self.created.as_ref()) {
            Some(time) if self.is_dormant => {
                times.insert(self.uid.clone(), time::timestamp(time).0)
            }
            _ => times.remove(&self.uid),
        };
        METRICS.standby_oldest_sync.set(times.values().copied().min().unwrap_or(0));
    }
}

impl Drop for Freshness {
    fn drop(&mut self) {
        self.set_dormant(false);
    }
}
