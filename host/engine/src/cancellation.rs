use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// Ends a compile or a call from another thread. Its clones share one state.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
