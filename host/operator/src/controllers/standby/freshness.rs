//! When each dormant standby last had a complete sync. A sync that changes nothing writes nothing,
//! so between changes this is the only record of it.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use parking_lot::Mutex;
use trimtab_api::{Reason, Standby};
use trimtab_plan::{conditions, time};
use trimtab_runtime::{clock, metrics::METRICS};

/// Unix times, by the Standby's UID.
pub type Board = Arc<Mutex<HashMap<String, i64>>>;

pub struct Freshness {
    board: Board,
    uid: String,
    created: Option<Time>,
    last_complete: Option<Time>,
    /// An active standby is not synced, and so is never late.
    is_dormant: bool,
}

impl Freshness {
    pub fn new(board: Board, standby: &Standby) -> Self {
        let status = standby.status.clone().unwrap_or_default();
        let said = conditions::health(&status.conditions);
        let freshness = Self {
            board,
            uid: standby.uid().unwrap_or_default(),
            created: standby.creation_timestamp(),
            last_complete: status.last_complete_sync,
            is_dormant: said.is_none_or(|(_, cause)| cause.reason != Reason::Activated),
        };
        // At once, in case the first sync never ends.
        freshness.post();
        freshness
    }

    pub fn last_complete(&self) -> Option<Time> {
        self.last_complete.clone()
    }

    pub fn completed(&mut self, started: Time) {
        self.last_complete = Some(started);
        self.post();
    }

    pub fn set_dormant(&mut self, is_dormant: bool) {
        self.is_dormant = is_dormant;
        self.post();
    }

    fn post(&self) {
        let mut board = self.board.lock();
        match self.last_complete.as_ref().or(self.created.as_ref()).filter(|_| self.is_dormant) {
            Some(time) => board.insert(self.uid.clone(), time::timestamp(time).0),
            None => board.remove(&self.uid),
        };
        METRICS.standby_oldest_sync.set(board.values().copied().min().unwrap_or(0));
    }
}

impl Drop for Freshness {
    fn drop(&mut self) {
        self.set_dormant(false);
    }
}
