//! Keeps a DecisionPolicy's status true to what is loaded.

use std::time::Duration;

use futures::future;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use trimtab_api::{
    DecisionPolicy, Reason, find_condition,
    policy::{CandidateStatus, PolicyStatus},
};
use trimtab_plan::{
    Cause,
    conditions::{Conditions, Health},
};
use trimtab_runtime::{
    backoff::{
        Backoff, self,
    },
    clock,
    error::{describe, status_code},
    events,
    executor::write,
    watch::store::Store,
};

use crate::{
    active,
    crash_guard::Slot,
    keeper::{Followed, Published},
    signed,
};

/// A candidate's counts are written no more often.
const COUNTS_INTERVAL: Duration = Duration::from_secs(1);

pub async fn keep_reporting(followed: &Followed, published: &watch::Sender<Published>) {
    let (mut published, mut backoff) = (published.subscribe(), Backoff::default());
    let _ = published.wait_for(|published| published.active.tried.is_some()).await;
    while let Some(seen) = followed.get() {
        let now = published.borrow_and_update().clone();
        let mut counts = now.trial.as_ref().map(|trial| trial.tally.counts.subscribe());
        let is_copying = now.active.revision.is_some() && now.active.retained.is_none();
        let reported = if is_copying { Ok(()) } else { report(followed, &now).await };
        let retry = reported.inspect(|()| backoff.reset()).err().map(|error| {
            if status_code(&error) != Some(409) {
                tracing::warn!(
                    error = describe(&error),
                    "cannot write the status of the policy {}",
                    followed.name
                );
            }
            backoff.next_delay()
        });
        let counted = async {
            let Some(counts) = &mut counts else { return future::pending().await };
            let _ = tokio::join!(counts.changed(), tokio::time::sleep(COUNTS_INTERVAL));
        };
        // Our own write is such a change, and must not hurry the counts.
        let touched = async {
            let is_touched = |store: &Store<_>| {
                followed
                    .find(store)
                    .is_none_or(|now| now.resource_version() != seen.resource_version())
            };
            let pause = now.trial.as_ref().map_or(Duration::ZERO, |_| COUNTS_INTERVAL);
            tokio::join!(followed.context.specs.until(is_touched), tokio::time::sleep(pause));
        };
        tokio::select! {
            _ = published.changed() => {}
            () = counted => {}
            () = touched => {}
            () = backoff::sleep(retry) => {}
        }
    }
}

async fn report(followed: &Followed, now: &Published) -> kube::Result<()> {
    let client = &followed.context.cluster.client;
    let api = Api::<DecisionPolicy>::all(client.clone());
    let trials_begun = followed.trials_begun.lock().await;
    let live = api.get_opt(&followed.name).await?;
    let Some(mut live) = live.filter(|live| live.metadata.uid.as_ref() == Some(&followed.uid))
    else {
        return Ok(());
    };
    let old = live.status.take().unwrap_or_default();
    let (health, cause) = health(&now.active);
    let mut new = status(now, &old, health, &cause);
    trials_begun.clear_record(Slot::Active, now.active.trials_ended, &mut new.conditions);
    trials_begun.clear_record(Slot::Candidate, now.candidate.trials_ended, &mut new.conditions);
    if new == old {
        return Ok(());
    }
    let said = find_condition(&old.conditions, "Ready").map(|ready| Cause::of_condition(ready));
    let is_news = said.as_ref() != Some(&cause) || new.active != old.active;
    live.status = Some(new);
    write::replace_status(&api, &live).await?;
    drop(trials_begun);
    if is_news {
        events::publish(client, &live, health, &cause).await;
    }
    Ok(())
}

fn health(standing: &active::Standing) -> (Health, Cause) {
    let Some(active) = &standing.revision else {
        let Cause { reason, message } =
            standing.refusal.clone().unwrap_or_else(|| Cause::new(Reason::NotLoaded, ""));
        return (Health::Stalled, Cause::new(reason, format!("{message}; its subjects hold")));
    };
    let plugin = format!("{} ({})", active.record.spec.plugin, active.record.digest);
    match (&standing.refusal, active.references.read()) {
        (Some(Cause { reason, message }), _) => {
            (Health::Stalled, Cause::new(reason.clone(), format!("{message}; {plugin} stays active")))
        }
        (None, Err(unreadable)) => (Health::Stalled, unreadable),
        (None, Ok(_)) => (Health::Ready, Cause::new(Reason::Active, format!("{plugin} is active"))),
    }
}

fn status(now: &Published, old: &PolicyStatus, health: Health, cause: &Cause) -> PolicyStatus {
    const CANDIDATE_READY: &str = "CandidateReady";
    let active::Standing { tried, record, previous, pin, rejected, retained, .. } =
        now.active.clone();
    let counts = now.trial.as_ref().map(|trial| CandidateStatus {
        pin: now.candidate.pin.clone(),
        ..trial.tally.counts.borrow().clone()
    });
    let mut status = PolicyStatus {
        observed_generation: tried,
        active: record,
        previous,
        pin,
        rejected,
        // A pin outlasts a registry that cannot be reached.
        candidate: counts.or(old.candidate.clone().filter(|old| {
            now.candidate.tried.is_none() || (old.pin.is_some() && old.pin == now.candidate.pin)
        })),
        conditions: old.conditions.clone(),
    };
    let mut conditions =
        Conditions { list: &mut status.conditions, generation: tried, now: clock::now() };
    conditions.set_health(health, cause);
    let (retained, why) = retained.unwrap_or((false, Cause::new(Reason::NotLoaded, "")));
    conditions.set("Retained", retained, &why);
    match &now.active.verify {
        Some(verify) => {
            let active = now.active.revision.as_ref().map(|revision| &revision.record);
            let (holds, cause) = now.active.signed.condition(active, verify);
            conditions.set(signed::CONDITION, holds, &cause);
        }
        None => conditions.list.retain(|condition| condition.type_ != signed::CONDITION),
    }

    conditions.generation = now.candidate.tried;
    match (&now.candidate.revision, &now.trial) {
        (None, _) => conditions.list.retain(|condition| condition.type_ != CANDIDATE_READY),
        (Some(Err(cause)), _) => conditions.set(CANDIDATE_READY, false, cause),
        (_, None) => conditions.set(
            CANDIDATE_READY,
            false,
            &Cause::new(Reason::PolicyNotLoaded, "there is no active revision to compare it with"),
        ),
        (_, Some(trial)) => {
            let cause = match trial.share() {
                0 => Cause::new(Reason::Shadow, "it is asked, and no subject follows it"),
                share => Cause::new(Reason::Canary, format!("{share}% of subjects follow it")),
            };
            conditions.set(CANDIDATE_READY, true, &cause);
        }
    }
    status
}
