//! One reconciler's way to ask for decisions, and to be woken when its answer may have changed.

use std::{marker::PhantomData, sync::Arc};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use trimtab_decision::DecisionKind;
use trimtab_engine::WasmDecision;
use trimtab_runtime::controller::{Trigger, Wakeup};

use crate::{Evaluation, Policies, Subject, routing};

/// Asks for the decision `D` on behalf of one reconciler.
///
/// It wakes the reconciler when the subject that it last asked about comes under another policy, or
/// when that policy's plugin or references change. Any other policy may change unnoticed.
pub struct Decider<D> {
    interest: Arc<Interest>,
    _follower: AbortOnDropHandle<()>,
    _decision: PhantomData<fn() -> D>,
}

struct Interest {
    policies: Policies,
    kind: DecisionKind,
    wakeup: Wakeup,
    state: Mutex<InterestState>,
}

#[derive(Default)]
struct InterestState {
    /// None until something is asked.
    asked: Option<(Subject, Route)>,
    changes: u64,
}

/// Differs whenever the same request about a subject might get another answer.
#[derive(PartialEq)]
enum Route {
    Default,
    /// A policy that cannot be read might be the subject's. This is what is wrong with it.
    Unreadable(String),
    Policy {
        uid: String,
        epoch: Option<u64>,
    },
}

impl Policies {
    pub fn decider<D: WasmDecision>(&self, wakeup: Wakeup) -> Decider<D> {
        let interest = Arc::new(Interest {
            policies: self.clone(),
            kind: D::KIND,
            wakeup,
            state: Mutex::default(),
        });
        let (followed, mut loaded) = (interest.clone(), self.0.loaded.subscribe());
        let follower = tokio::spawn(async move {
            while loaded.changed().await.is_ok() {
                followed.wake_if_concerned();
            }
        });
        Decider { interest, _follower: AbortOnDropHandle::new(follower), _decision: PhantomData }
    }
}

impl<D: WasmDecision> Decider<D> {
    /// Fills in the request's context, calls the subject's plugin and checks its answer.
    ///
    /// It waits while the subject's policy is loading for the first time.
    pub async fn decide(&self, subject: Subject, request: D::Request) -> Evaluation<D> {
        self.follow(&subject).await;
        self.interest.policies.decide(subject, request).await
    }

    /// Has the reconciler woken as if it had asked about `subject`, and asks nothing.
    pub async fn follow(&self, subject: &Subject) {
        let interest = &self.interest;
        interest.policies.0.specs.until(|store| store.listed).await;
        // One pass may ask many times, and must hear of a change between two of them.
        interest.wake_if_concerned();
        let mut state = interest.state.lock();
        state.asked = Some((subject.clone(), interest.route(subject)));
    }

    /// How often it has woken the reconciler. One that skips needless passes compares this.
    pub fn changes(&self) -> u64 {
        self.interest.state.lock().changes
    }
}

impl Interest {
    fn wake_if_concerned(&self) {
        let mut state = self.state.lock();
        let Some((subject, seen)) = &mut state.asked else { return };
        let route = self.route(subject);
        if route != *seen {
            *seen = route;
            state.changes += 1;
            self.wakeup.wake(Trigger::PolicyChanged);
        }
    }

    fn route(&self, subject: &Subject) -> Route {
        let context = &self.policies.0;
        let uid = {
            let store = context.specs.store();
            if let Some(cause) = routing::unreadable_match(store.unreadable(), self.kind, subject) {
                return Route::Unreadable(cause.message);
            }
            match routing::winner(store.all().map(Arc::as_ref), self.kind, subject) {
                Some(policy) => policy.metadata.uid.clone().unwrap_or_default(),
                None => return Route::Default,
            }
        };
        let epoch = context.loaded.borrow().get(&uid).map(|loaded| loaded.epoch);
        Route::Policy { uid, epoch }
    }
}
