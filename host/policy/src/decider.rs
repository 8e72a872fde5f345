//! One reconciler's way to ask for decisions, and to be woken when its answer may have changed.

use std::{
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use trimtab_decision::DecisionKind;
use trimtab_engine::WasmDecision;
use trimtab_runtime::{
    clock,
    controller::{Trigger, Wakeup},
};

use crate::{
    ask::ask,
    context::PolicyContext,
    evaluation::Evaluation,
    first_requests::Reported,
    input_follower::InputFollower,
    question::Question,
    route::{Route, RouteKey},
    subject::Subject,
};

/// Asks for the decision `D` on behalf of one reconciler.
///
/// It wakes the reconciler when the subject that it last asked about comes under other policies, when
/// the plugin of one of them changes, or when a reference or a sample that they read for it does. Any
/// other policy, and any other subject's inputs, may change unnoticed.
pub struct Decider<D> {
    interest: Arc<Interest>,
    inputs: Mutex<Option<InputFollower>>,
    reported: OnceLock<Reported>,
    _follower: AbortOnDropHandle<()>,
    _decision: PhantomData<fn() -> D>,
}

/// What a decider shares with the task that follows changes for it.
struct Interest {
    context: Arc<PolicyContext>,
    kind: DecisionKind,
    wakeup: Wakeup,
    state: Mutex<InterestState>,
}

#[derive(Default)]
struct InterestState {
    /// The subject that was last asked about, and the route that the reconciler knows of.
    asked: Option<(Subject, RouteKey)>,
    changes: u64,
    /// How many calls of [`Decider::decide`] are under way.
    calls: usize,
}

/// Counts as a call under way, until the call ends or its caller gives up.
struct CallUnderWay<'a>(&'a Interest);

impl<D: WasmDecision> Decider<D> {
    pub(crate) fn new(context: Arc<PolicyContext>, wakeup: Wakeup) -> Self {
        let mut changes = context.serving.subscribe();
        let interest =
            Arc::new(Interest { context, kind: D::KIND, wakeup, state: Mutex::default() });
        let followed = interest.clone();
        let follower = tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                followed.wake_if_concerned(&mut followed.state.lock());
            }
        });
        Self {
            interest,
            inputs: Mutex::default(),
            reported: OnceLock::new(),
            _follower: AbortOnDropHandle::new(follower),
            _decision: PhantomData,
        }
    }

    /// Fills in the request's context, calls the subject's plugins, and checks and combines their answers.
    ///
    /// It waits while the subject's policy is loading for the first time. If the caller gives up on
    /// that, it is woken once the policy has loaded.
    pub async fn decide(&self, subject: Subject, request: D::Request) -> Evaluation<D> {
        let interest = &*self.interest;
        let is_one_of_many = !subject.about.object.is_empty();
        let _call = CallUnderWay::begin(interest);
        let evaluation =
            ask(&interest.context, subject, request, |subject| interest.follow(subject)).await;
        self.follow_inputs(&evaluation);
        if !is_one_of_many {
            self.report_all_asked();
        }
        evaluation
    }

    /// Gives the gate the request with which a subject ended before this host started. Nothing is asked.
    pub fn recall(&self, subject: Subject, mut request: D::Request) {
        D::context_mut(&mut request).now = clock::now();
        let question = Question::new::<D>(Arc::new(subject), Arc::new(request));
        self.interest.context.questions.remember(question);
    }

    /// Tells the gate that it has all of this subject's requests. Only a reconciler that asks about each
    /// of its subject's objects needs to call this.
    pub fn report_all_asked(&self) {
        self.reported.get_or_init(|| self.interest.context.first_requests.report(D::KIND));
    }

    /// Says that the subject has no decision to make for now, so that nothing is sampled for it.
    pub fn rest(&self) {
        *self.inputs.lock() = None;
        self.report_all_asked();
    }

    /// Has the reconciler woken as if it had asked about `subject`, and asks nothing.
    pub fn follow(&self, subject: &Subject) {
        self.interest.follow(subject);
    }

    /// How often it has woken the reconciler. One that skips needless passes compares this.
    pub fn changes(&self) -> u64 {
        self.interest.state.lock().changes
    }

    fn follow_inputs(&self, evaluation: &Evaluation<D>) {
        let mut next = None;
        if let Some(basis) = &evaluation.basis
            && !basis.readings.is_empty()
        {
            let interest = self.interest.clone();
            let on_change = move || interest.wake(&mut interest.state.lock());
            next = Some(InputFollower::start(basis.readings.clone(), on_change));
        }
        let previous = std::mem::replace(&mut *self.inputs.lock(), next);
        if let Some(previous) = previous {
            previous.finish();
        }
    }
}

impl Interest {
    /// Finds the subject's route, and follows it from now on.
    ///
    /// The route that is remembered must be the very one that the request takes. If each were looked up
    /// by itself, a policy that came and went between them would leave a stale answer and no wake.
    fn follow(&self, subject: &Subject) -> Route {
        let mut state = self.state.lock();
        let route = self.route(subject);
        // One pass may ask many times, and must hear of a change between two of them. This comes after
        // the new route is read, so any change is either seen here or differs from what is remembered.
        self.wake_if_concerned(&mut state);
        state.asked = Some((subject.clone(), route.key()));
        route
    }

    fn wake_if_concerned(&self, state: &mut InterestState) {
        let Some((subject, known)) = &mut state.asked else { return };
        // A call that is waiting for the first load will get the answer by itself.
        if *known == RouteKey::Loading && state.calls > 0 {
            return;
        }
        let current = self.route(subject).key();
        if current != *known {
            *known = current;
            self.wake(state);
        }
    }

    fn wake(&self, state: &mut InterestState) {
        state.changes += 1;
        self.wakeup.wake(Trigger::PolicyChanged);
    }

    fn route(&self, subject: &Subject) -> Route {
        Route::find(&self.context, subject.selectable(self.kind))
    }
}

impl<'a> CallUnderWay<'a> {
    fn begin(interest: &'a Interest) -> Self {
        interest.state.lock().calls += 1;
        Self(interest)
    }
}

impl Drop for CallUnderWay<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.calls -= 1;
        // The policy may have loaded just before the caller gave up.
        if matches!(state.asked, Some((_, RouteKey::Loading))) {
            self.0.wake_if_concerned(&mut state);
        }
    }
}
