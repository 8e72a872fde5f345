//! The reconciler that removes the copies of plugins which no policy needs.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::sleep;
use trimtab_api::DecisionPolicy;
use trimtab_engine::Digest;
use trimtab_plan::Cause;
use trimtab_runtime::{
    backoff::Backoff,
    controller::{ReconcileResult, Reconciler, Trigger, Wakeup, reconcile_forever},
    watch::store::Store,
};

use super::{followed::KIND, listener::Listener};
use crate::{archive, context::PolicyContext};

/// A copy is made just before the status that names it is written.
const NEW_COPY_GRACE: Duration = Duration::from_secs(5);

struct SweepReconciler {
    context: Arc<PolicyContext>,
    listener: Listener<()>,
    backoff: Backoff,
}

/// Sweeps whenever the watches disagree with what the last sweep found.
pub async fn run(context: Arc<PolicyContext>) {
    let wakeup = Wakeup::default();
    let listener = Listener::new(wakeup.clone());
    let reconciler = SweepReconciler { context, listener, backoff: Backoff::default() };
    reconcile_forever("PluginCopies".into(), "(all)".into(), reconciler, wakeup).await;
}

impl Reconciler for SweepReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.listener.stop().await;
        let swept = self.context.archive.sweep().await;
        let used = swept.map_err(|error| error.cause("remove unused copies of plugins"))?;
        self.listen(used);
        Ok(None)
    }

    /// A sweep has no object of its own to show a failure on.
    async fn report(&mut self, _: Cause) {}
}

impl SweepReconciler {
    fn listen(&mut self, used: BTreeSet<Digest>) {
        let context = self.context.clone();
        let pause = if named_in(&context.policies.store()) == used {
            self.backoff.reset();
            Duration::ZERO
        } else {
            // The watch is behind, or a status has yet to be written.
            self.backoff.next_delay()
        };
        self.listener.start(async move {
            sleep(pause).await;
            let stray_copy = async {
                context.archive.has_copy_besides(&used).await;
                sleep(NEW_COPY_GRACE).await;
            };
            let trigger = tokio::select! {
                () = context.policies.until(|store| named_in(store) != used) => Trigger::related(KIND),
                () = stray_copy => Trigger::related("ConfigMap"),
            };
            (trigger, None)
        });
    }
}

fn named_in(store: &Store<DecisionPolicy>) -> BTreeSet<Digest> {
    archive::digests_named(store.with_remains().map(Arc::as_ref))
}
