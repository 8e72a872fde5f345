//! Asks the promotion plugin, starts what it picks, and keeps a worker on each running migration.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use kube::ResourceExt;
use tokio::{sync::watch, task::JoinSet};
use trimtab_api::{
    Reason, StorageMigration,
    migration::{Phase, Target},
};
use trimtab_decision::promotion::Promotion;
use trimtab_plan::Cause;
use trimtab_policy::{Evaluation, FAULT_RETRY, Policies, Subject};
use trimtab_runtime::{
    backoff::{
        Backoff, self,
    },
    clock,
    error::{failure, status_code},
    executor::write,
    metrics::METRICS,
};

use super::{
    FINALIZER, MigrationContext,
    baseline::Baseline,
    field_loss, queue,
    state::{
        State, self,
    },
    upstream::{
        Upstream, self,
    },
    worker::{Directive, Verdict, Worker},
};

/// Long enough for a watch that is behind to catch up.
const STALE_RETRY: Duration = Duration::from_millis(100);

struct Promoter {
    context: Arc<MigrationContext>,
    policies: Policies,
    tasks: JoinSet<()>,
    /// By migration UID. A worker closes its channel by ending.
    workers: HashMap<String, (Target, watch::Sender<Directive>)>,
    ask_again: Option<Duration>,
}

pub async fn run(context: Arc<MigrationContext>, policies: Policies) {
    let mut promoter = Promoter {
        context,
        policies,
        tasks: JoinSet::new(),
        workers: HashMap::new(),
        ask_again: None,
    };
    let mut backoff = Backoff::default();
    loop {
        let policy_changed = promoter.policies.next_change();
        // Progress and conditions are left out: our own writes must not cause decisions.
        let mut baseline = Baseline::take(&promoter.context.migrations, |m| {
            (m.metadata.generation, m.phase(), m.labels().clone(), m.annotations().clone())
        });
        promoter.ask_again = None;
        promoter.workers.retain(|_, (_, directive)| !directive.is_closed());
        let passed = match promoter.context.list_apart().await {
            Ok((all, unreadable)) => {
                baseline.listed(&all, &unreadable);
                promoter.pass(all, unreadable).await
            }
            Err(cause) => Err(cause),
        };
        METRICS.count_reconcile("StorageMigration", if passed.is_ok() { "done" } else { "failed" });
        match passed {
            Ok(()) => backoff.reset(),
            Err(cause) => {
                tracing::warn!("{}", cause.message);
                promoter.ask_again_in(backoff.next_delay());
            }
        }
        tokio::select! {
            () = policy_changed => {}
            () = baseline.outdated(&promoter.context.migrations) => {}
            Some(ended) = promoter.tasks.join_next() => if let Err(error) = ended {
                tracing::error!(%error, "a migration's worker failed; starting another");
                tokio::time::sleep(FAULT_RETRY).await;
            },
            () = backoff::sleep(promoter.ask_again) => {}
        }
    }
}

impl Promoter {
    fn ask_again_in(&mut self, delay: Duration) {
        self.ask_again = Some(self.ask_again.map_or(delay, |other| other.min(delay)));
    }

    async fn pass(
        &mut self,
        all: Vec<StorageMigration>,
        unreadable: HashSet<String>,
    ) -> Result<(), Cause> {
        let mut edits = Vec::new();
        let subject = Subject::every::<StorageMigration>();
        if all.iter().all(|m| m.phase().is_finished()) {
            self.policies.forget(&subject);
        } else {
            let evaluation = self.policies.decide::<Promotion>(subject, queue::request(&all)).await;
            self.direct_workers(&all, &evaluation);
            edits = self.edit_pending(&all, &evaluation).await;
            match &evaluation.answer {
                Ok(answer) => answer
                    .why
                    .recheck_at
                    .into_iter()
                    .for_each(|at| self.ask_again_in(clock::until(at))),
                Err(_) => self.ask_again_in(FAULT_RETRY),
            }
        }
        for (uid, (_, directive)) in &self.workers {
            if !all.iter().any(|m| m.metadata.uid.as_ref() == Some(uid)) {
                // Its finalizer was removed by force. Woken, the worker finds it gone.
                directive.send_modify(|_| {});
            }
        }
        edits.extend(all.iter().filter(|m| m.phase().is_finished()).map(|m| (m, after_the_end(m))));
        edits.retain(|(read, _)| !unreadable.contains(&read.uid().unwrap_or_default()));

        // One migration's failed write delays no other's.
        let mut outcome = Ok(());
        for (read, edited) in edits {
            match self.write(read, edited).await {
                Err(error) if matches!(status_code(&error), Some(404 | 409)) => {
                    self.ask_again_in(STALE_RETRY)
                }
                Err(error) => {
                    outcome = Err(failure(&format!("update {}", read.name_any()), &error))
                }
                Ok(()) => {}
            }
        }
        outcome
    }

    fn direct_workers(&mut self, all: &[StorageMigration], evaluation: &Evaluation<Promotion>) {
        for migration in all.iter().filter(|m| m.phase() == Phase::Running) {
            let verdict = match &evaluation.answer {
                Ok(answer) if answer.pause.contains(&migration.name_any()) => {
                    Verdict::Rest(Cause::from_plugin(&answer.why, Reason::PausedByPlugin))
                }
                Ok(_) => Verdict::Go,
                Err(fault) if evaluation.was_asked() => Verdict::Undecided(fault.clone()),
                // What could not be read or loaded may be a freeze.
                Err(hold) => Verdict::Rest(hold.clone()),
            };
            let directive = Directive { by: evaluation.by.clone(), verdict };
            let (_, sender) =
                self.workers.entry(migration.uid().unwrap_or_default()).or_insert_with(|| {
                    let (sender, receiver) = watch::channel(directive.clone());
                    self.tasks.spawn(Worker::new(self.context.clone(), migration, receiver).run());
                    (migration.spec.resource.clone(), sender)
                });
            sender.send_if_modified(|old| std::mem::replace(old, directive.clone()) != directive);
        }
    }

    /// Each pending migration as it was read and as it should be, those that start first.
    async fn edit_pending<'a>(
        &mut self,
        all: &'a [StorageMigration],
        evaluation: &Evaluation<Promotion>,
    ) -> Vec<(&'a StorageMigration, StorageMigration)> {
        let picked = |m: &StorageMigration| {
            evaluation.answer.as_ref().is_ok_and(|a| a.promote.contains(&m.name_any()))
        };
        let picks: Vec<_> = all.iter().filter(|m| picked(m)).collect();
        let confirmed = if picks.is_empty() { Ok(None) } else { self.confirm(evaluation).await };
        let running = all.iter().filter(|m| m.phase() == Phase::Running);
        let ahead: HashMap<_, _> =
            running.chain(picks).map(|m| (&m.spec.resource, m.name_any())).collect();

        let mut edits = Vec::new();
        for migration in all.iter().filter(|m| m.phase() == Phase::Pending) {
            let state = match &evaluation.answer {
                _ if migration.spec.paused => {
                    State::waiting(Cause::new(Reason::Paused, "spec.paused is set"))
                }
                Err(hold) => State::waiting(hold.clone()).stalled(),
                Ok(answer) if picked(migration) => {
                    let why = Cause::from_plugin(&answer.why, Reason::from(""));
                    match self.start(migration, &confirmed, &why) {
                        Some(state) => state,
                        None => continue,
                    }
                }
                Ok(answer) => State::waiting(match ahead.get(&migration.spec.resource) {
                    Some(other) => Cause::new(
                        Reason::Queued,
                        format!("waiting for {other}, which migrates the same resource"),
                    ),
                    None => Cause::from_plugin(&answer.why, Reason::NotPromoted),
                }),
            };
            let mut edited = migration.clone();
            state.show(&mut edited);
            edited.status.get_or_insert_default().decided_by = evaluation.by.clone();
            edits.push((migration, edited));
        }
        edits.sort_by_key(|(_, edited)| edited.phase() != Phase::Running);
        edits
    }

    /// Live state, read after the plugin answered. None if the answer is out of date.
    async fn confirm(
        &self,
        evaluation: &Evaluation<Promotion>,
    ) -> Result<Option<(Vec<StorageMigration>, Upstream)>, Cause> {
        if !self.policies.still_stands(evaluation).await? {
            return Ok(None);
        }
        let upstream = Upstream::read(&self.context.client).await?;
        Ok(Some((self.context.list().await?, upstream)))
    }

    /// The state of a migration that the plugin picked, or None to leave it for the next pass.
    fn start(
        &mut self,
        migration: &StorageMigration,
        confirmed: &Result<Option<(Vec<StorageMigration>, Upstream)>, Cause>,
        why: &Cause,
    ) -> Option<State> {
        let target = &migration.spec.resource;
        let waiting = match confirmed {
            Err(cause) => State::waiting(cause.clone()).stalled(),
            Ok(Some((live, upstream)))
                if queue::rival(migration, live).is_none()
                    && !self.workers.values().any(|(busy, _)| busy == target) =>
            {
                match upstream.obstacle(target) {
                    Some(cause) => State::waiting(cause),
                    None => {
                        return Some(State::running(Cause::new(Reason::Promoted, &why.message)));
                    }
                }
            }
            Ok(_) => {
                self.ask_again_in(STALE_RETRY);
                return None;
            }
        };
        self.ask_again_in(upstream::POLL);
        Some(waiting)
    }

    async fn write(&self, read: &StorageMigration, edited: StorageMigration) -> kube::Result<()> {
        let starts = edited.phase() == Phase::Running;
        let read = write::set_finalizer(&self.context.api, read, FINALIZER, starts).await?;
        if read.metadata.deletion_timestamp.is_none() {
            state::save(&self.context, &read, &edited).await?;
        }
        Ok(())
    }
}

/// A finished migration stays as it is, unless it was refused for what its spec now allows.
fn after_the_end(migration: &StorageMigration) -> StorageMigration {
    let mut edited = migration.clone();
    match State::at_the_end(migration) {
        Some(state)
            if state.cause.reason == Reason::FieldLoss && migration.spec.allow_field_loss =>
        {
            State::waiting(Cause::new(Reason::Queued, "allowFieldLoss is now set"))
                .show(&mut edited);
        }
        Some(state) => state.show(&mut edited),
        None => {}
    }
    edited
}
