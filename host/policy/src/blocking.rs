//! Running the engine and the file system, which block, off the async workers.

use trimtab_engine::Cancellation;

/// Runs `work` on a thread that may block. If it panics, so does the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and this task with it.
        Err(_) => std::future::pending().await,
    }
}

/// As [`blocking`], for work that heeds `cancellation`. Dropping the future cancels it too.
pub async fn cancellable<T: Send + 'static>(
    cancellation: Cancellation,
    work: impl FnOnce(Cancellation) -> T + Send + 'static,
) -> T {
    let _on_drop = CancelOnDrop(cancellation.clone());
    blocking(move || work(cancellation)).await
}

struct CancelOnDrop(Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
