//! Waking one reconciler, and remembering why.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Why a pass runs. It is the `cause` of the pass's tracing span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The object is new, or the host has just begun to lead.
    Started,
    ObjectChanged,
    /// Another object, of this kind, changed.
    RelatedChanged(Arc<str>),
    /// The object's policy, its plugin or one of its references changed.
    PolicyChanged,
    /// The time came that the last pass asked for.
    Requeued,
    /// The last pass did not finish.
    Retry,
}

impl Trigger {
    pub fn related(kind: &str) -> Self {
        Self::RelatedChanged(kind.into())
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started => f.write_str("started"),
            Self::ObjectChanged => f.write_str("object changed"),
            Self::RelatedChanged(kind) => write!(f, "related {kind} changed"),
            Self::PolicyChanged => f.write_str("policy changed"),
            Self::Requeued => f.write_str("requeued"),
            Self::Retry => f.write_str("retry"),
        }
    }
}

/// Wakes one reconciler. Any number of wakes before its next pass begins cause that one pass.
#[derive(Clone, Default)]
pub struct Wakeup {
    /// The first trigger since the last pass began.
    pending: Arc<Mutex<Option<Trigger>>>,
    notify: Arc<Notify>,
}

impl Wakeup {
    pub fn wake(&self, trigger: Trigger) {
        self.pending.lock().get_or_insert(trigger);
        self.notify.notify_one();
    }

    /// Ends once a wake is pending, and leaves it pending.
    pub async fn woken(&self) {
        while self.pending.lock().is_none() {
            self.notify.notified().await;
        }
    }

    /// Takes the pending wake, as a pass begins that will see whatever caused it.
    pub fn take(&self) -> Option<Trigger> {
        self.pending.lock().take()
    }
}
