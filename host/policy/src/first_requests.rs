//! Tells the gate when a host that has just started has heard from every subject.
//!
//! Requests are remembered only in memory. So after a restart each reconciler asks again or, if its
//! subject has nothing to decide, [recalls](crate::Decider::recall) its last request.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_decision::DecisionKind;

/// How long the gate waits for a subject that does not report, such as one whose cluster is down.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(50);

/// Returns how many subjects a controller has, or None until it has listed them.
type CountSubjects = Box<dyn Fn() -> Option<usize> + Send + Sync>;

#[derive(Default)]
pub struct FirstRequests {
    expected: Mutex<BTreeMap<DecisionKind, CountSubjects>>,
    /// Each decider that has reported keeps a clone, so the count falls when its subject goes.
    reported: Mutex<BTreeMap<DecisionKind, Weak<()>>>,
}

/// A decider keeps this once its subject's requests are remembered, or it is known to have none.
pub struct Reported {
    _count: Arc<()>,
}

impl FirstRequests {
    pub fn expect(&self, kind: DecisionKind, count: CountSubjects) {
        self.expected.lock().insert(kind, count);
    }

    pub fn report(&self, kind: DecisionKind) -> Reported {
        let mut reported = self.reported.lock();
        let count = reported.get(&kind).and_then(Weak::upgrade).unwrap_or_default();
        reported.insert(kind, Arc::downgrade(&count));
        Reported { _count: count }
    }

    /// Ends when every subject has reported, or has had long enough since it `could_ask`.
    pub async fn wait(&self, kind: DecisionKind, could_ask: Instant) {
        while could_ask.elapsed() < PATIENCE && !self.have_all_reported(kind) {
            tokio::time::sleep(POLL).await;
        }
    }

    fn have_all_reported(&self, kind: DecisionKind) -> bool {
        // A controller that does not run here has no subjects.
        let expected = self.expected.lock().get(&kind).map_or(Some(0), |count| count());
        let reported = self.reported.lock().get(&kind).map_or(0, Weak::strong_count);
        expected.is_some_and(|expected| reported >= expected)
    }
}
