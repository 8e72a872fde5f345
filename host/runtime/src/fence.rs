//! Stops every write once this host may no longer lead.
//!
//! Ending the controllers is not enough: a process that was paused past its lease would write before
//! it noticed. So each write looks at the clock as it leaves.

use std::task::{Context, Poll};

use futures::{
    FutureExt,
    future::{self, BoxFuture},
};
use http::{Method, Request};
use tokio::{sync::watch, time::Instant};
use tower::Service;

#[derive(Clone, Copy, Default)]
struct FenceState {
    /// None if writes need no lease.
    deadline: Option<Instant>,
    is_closed: bool,
    in_flight: usize,
}

/// Says whether writes may leave. Clones share one fence.
#[derive(Clone, Default)]
pub struct Fence(watch::Sender<FenceState>);

impl Fence {
    pub fn allow_until(&self, deadline: Instant) {
        self.0.send_modify(|state| state.deadline = Some(deadline));
    }

    /// Lets no more writes start, and ends when those in flight have been answered.
    pub async fn close(&self) {
        self.0.send_modify(|state| state.is_closed = true);
        let _ = self.0.subscribe().wait_for(|state| state.in_flight == 0).await;
    }

    pub fn is_closed(&self) -> bool {
        self.0.borrow().is_closed
    }

    fn pass(&self) -> Option<InFlight> {
        let is_open = self.0.send_if_modified(|state| {
            let is_open =
                !state.is_closed && state.deadline.is_none_or(|deadline| Instant::now() < deadline);
            state.in_flight += usize::from(is_open);
            is_open
        });
        if is_open { Some(InFlight(self.clone())) } else { None }
    }
}

/// Counts one write as in flight until it is dropped.
struct InFlight(Fence);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.in_flight -= 1);
    }
}

/// The layer of a client that holds back every request but a GET while the fence is shut.
pub struct Fenced<S> {
    pub inner: S,
    pub fence: Fence,
}

impl<S, B> Service<Request<B>> for Fenced<S>
where
    S: Service<Request<B>, Future: Send + 'static, Response: Send + 'static, Error: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if request.method() == Method::GET {
            return self.inner.call(request).boxed();
        }
        match self.fence.pass() {
            Some(pass) => self.inner.call(request).inspect(move |_| drop(pass)).boxed(),
            // Its task is about to be dropped, and must not take this for the server's answer.
            None => future::pending().boxed(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_reads_pass_after_the_deadline() {
        let fence = Fence::default();
        let inner = tower::service_fn(async |_: Request<()>| Ok::<_, ()>(()));
        let mut service = Fenced { inner, fence: fence.clone() };
        let mut passes = |method| {
            service
                .call(Request::builder().method(method).body(()).unwrap())
                .now_or_never()
                .is_some()
        };
        fence.allow_until(Instant::now() + Duration::from_secs(3600));
        assert!(passes("PATCH"));
        fence.allow_until(Instant::now());
        assert_eq!(
            ["GET", "PATCH", "POST", "PUT", "DELETE"].map(passes),
            [true, false, false, false, false]
        );
    }

    #[test]
    fn closing_waits_for_writes_in_flight() {
        let fence = Fence::default();
        let pass = fence.pass().unwrap();
        assert!(fence.close().now_or_never().is_none() && fence.pass().is_none());
        drop(pass);
        assert!(fence.close().now_or_never().is_some());
    }
}
