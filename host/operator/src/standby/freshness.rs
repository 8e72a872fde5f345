//! When each dormant standby last had a complete sync. A sync that changes nothing writes nothing,
//! so between changes this is the only record of it.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use parking_lot::Mutex;
use trimtab_api::Standby;

use crate::{metrics::METRICS, subject};

/// Unix times, by the Standby's UID.
pub type Board = Arc<Mutex<HashMap<String, i64>>>;

pub struct Freshness {
    board: Board,
    uid: String,
    created: Option<Time>,
    last_complete: Option<Time>,
}

impl Freshness {
    pub fn new(board: Board, standby: &Standby) -> Self {
        Self {
            board,
            uid: standby.uid().unwrap_or_default(),
            created: standby.creation_timestamp(),
            last_complete: standby.status.as_ref().and_then(|old| old.last_complete_sync.clone()),
        }
    }

    pub fn last_complete(&self) -> Option<Time> {
        self.last_complete.clone()
    }

    pub fn completed(&mut self, started: Time) {
        self.last_complete = Some(started);
    }

    /// An active standby is not synced, and so is never late.
    pub fn post(&self, is_dormant: bool) {
        let mut board = self.board.lock();
        match self.last_complete.as_ref().or(self.created.as_ref()).filter(|_| is_dormant) {
            Some(time) => board.insert(self.uid.clone(), subject::timestamp(time).0),
            None => board.remove(&self.uid),
        };
        METRICS.standby_oldest_sync.set(board.values().copied().min().unwrap_or(0));
    }
}

impl Drop for Freshness {
    fn drop(&mut self) {
        self.post(false);
    }
}
