//! Rewrites a batch of objects, and sorts what the API server says of each.

use std::{pin::pin, time::Duration};

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use trimtab_api::migration::Failure;
use trimtab_decision::text;
use trimtab_plan::{Cause, migration::progress::Tally};
use trimtab_runtime::error::missing_rule;

use super::{
    objects::{Metadata, Page, RequestError},
    pacer::Pacer,
    rewrite::{Rewrite, Tried},
};

const PAGE_OBJECTS: usize = 500;
/// How often a request is sent through conflicts and throttling. An object that needs more waits for
/// the next attempt.
const TRIES: usize = 6;
/// How long writes in flight may delay a pause or a deletion.
const DRAIN: Duration = Duration::from_secs(5);
const FAILURE_BYTES: usize = 512;

/// Lists and rewrites the objects of one migration, at its pace.
pub struct Rewriter<'a> {
    pub rewrite: Rewrite<'a>,
    pub per_second: Option<u32>,
    pub concurrency: usize,
    pub connections: &'a Semaphore,
    pub pacer: &'a Pacer,
}

/// What came of rewriting one object.
enum RewriteResult {
    Changed,
    Unchanged,
    Gone,
    Failed {
        failure: Failure,
        transient: bool,
    },
    /// The whole batch stops. It is tried again, unless the reason is `FieldLoss`.
    Trouble(Cause),
    Stopped,
}

impl Rewriter<'_> {
    /// The page after `token`, or None if listing must start over.
    ///
    /// A page is about a second of work, which is how often progress is saved. With `only_unmended`
    /// it has just the objects that someone wrote in an old version after we had passed them.
    pub async fn page(
        &self,
        token: Option<&str>,
        only_unmended: bool,
    ) -> Result<Option<Page>, Cause> {
        let limit = match self.per_second {
            Some(rate) if !only_unmended => PAGE_OBJECTS.min(rate as usize),
            _ => PAGE_OBJECTS,
        };
        let mut token = token.map(str::to_owned);
        let mut tries = 1..TRIES;
        loop {
            let error = match self.rewrite.objects.list(limit, token.as_deref()).await {
                Ok(mut page) => {
                    page.objects
                        .retain(|object| !only_unmended || self.rewrite.mending(object).is_some());
                    return Ok(Some(page));
                }
                Err(error) => error,
            };
            match (&error, error.rest(), tries.next()) {
                // The replacement token goes on in a newer snapshot. Whatever was written in
                // between was written in the storage version.
                (RequestError::Refused { status, .. }, _, Some(_))
                    if token.is_some() && matches!(status.code, 400 | 410) =>
                {
                    token = status
                        .metadata
                        .as_ref()
                        .and_then(|list| list.continue_.clone())
                        .filter(|t| !t.is_empty());
                    if token.is_none() {
                        return Ok(None);
                    }
                }
                (_, Some(rest), Some(_)) => tokio::time::sleep(rest).await,
                _ => return Err(error.into_cause("list the objects")),
            }
        }
    }

    /// Rewrites a batch, or returns None if `interrupted` ends first. Writes in flight are waited for,
    /// so that nothing is rewritten after a migration says that it rests.
    pub async fn rewrite(
        &self,
        batch: Vec<Metadata>,
        interrupted: impl Future<Output = ()>,
    ) -> Result<Option<Tally>, Cause> {
        let stop = CancellationToken::new();
        let mut work = pin!(async {
            let mut results = stream::iter(batch)
                .map(|object| self.one(object, &stop))
                .buffer_unordered(self.concurrency);
            let (mut tally, mut trouble) = (Tally::default(), None);
            while let Some(result) = results.next().await {
                match result {
                    RewriteResult::Changed => tally.changed += 1,
                    RewriteResult::Unchanged => tally.unchanged += 1,
                    RewriteResult::Gone => tally.done += 1,
                    RewriteResult::Failed { failure, transient } => {
                        tally.failures.push(failure);
                        tally.transient |= transient;
                    }
                    RewriteResult::Trouble(cause) => {
                        trouble.get_or_insert(cause);
                        stop.cancel();
                    }
                    RewriteResult::Stopped => {}
                }
            }
            tally.done += tally.changed + tally.unchanged;
            trouble.map_or(Ok(tally), Err)
        });
        tokio::select! {
            biased;
            () = interrupted => {
                stop.cancel();
                let _ = tokio::time::timeout(DRAIN, work).await;
                Ok(None)
            }
            tally = &mut work => tally.map(Some),
        }
    }

    /// Rewrites one object, and mends its `managedFields` in the same patch if they need it.
    async fn one(&self, mut object: Metadata, stop: &CancellationToken) -> RewriteResult {
        let mut last = (409, "it kept changing between the host's read and its write".to_owned());
        let mut has_changed = false;
        for tries in 0..TRIES {
            let turn = async {
                self.pacer.turn(self.per_second).await;
                self.connections.acquire().await
            };
            let Some(_connection) = stop.run_until_cancelled(turn).await else {
                return RewriteResult::Stopped;
            };

            // Of an object that failed earlier, only the name is known.
            if object.resource_version.is_empty()
                && let Ok(live) = self.rewrite.objects.get(&object).await
            {
                object = live;
            }
            // Unpinned, someone else's write since the listing would pass for ours. An object that
            // changes all the time must still get its patch, so the last tries are not pinned.
            let is_pinned = tries < TRIES - 2 && !object.resource_version.is_empty();
            let error = match self.rewrite.once(&mut object, is_pinned).await {
                Ok(Tried::Written(written)) => {
                    has_changed |= written.resource_version != object.resource_version;
                    // Someone may have written in an old version since the object was read.
                    if self.rewrite.mending(&written).is_some() {
                        object = written;
                        continue;
                    }
                    return if has_changed {
                        RewriteResult::Changed
                    } else {
                        RewriteResult::Unchanged
                    };
                }
                Ok(Tried::Outdated) => continue,
                Ok(Tried::WouldLose(cause)) => return RewriteResult::Trouble(cause),
                Ok(Tried::NestedTooDeeply) => {
                    let message = "its managedFields are nested too deeply to be repaired";
                    return failed(object, (422, message.into()), false);
                }
                Err(error) => error,
            };
            let RequestError::Refused { status, .. } = &error else {
                return RewriteResult::Trouble(error.into_cause("rewrite an object"));
            };
            if missing_rule(&status.message).is_some() {
                return RewriteResult::Trouble(error.into_cause("rewrite an object"));
            }
            last = (status.code, status.message.clone());
            match (status.code, error.rest()) {
                (_, Some(rest)) => self.pacer.keep_quiet(rest),
                // A webhook can deny with either code, so only a read tells what happened.
                (404 | 409, _) => match self.rewrite.objects.get(&object).await {
                    Ok(live) if live.resource_version != object.resource_version => object = live,
                    Ok(_) => return failed(object, last, false),
                    Err(error) if is_gone(&error, &object) => return RewriteResult::Gone,
                    // A host that may not read single objects can still patch them.
                    Err(_) if is_pinned && status.code == 409 => object.resource_version.clear(),
                    Err(error) if error.code().is_some_and(|code| code != 404) => {
                        return failed(object, last, true);
                    }
                    Err(error) => {
                        return RewriteResult::Trouble(error.into_cause("read an object"));
                    }
                },
                (code, _) => return failed(object, last, code == 401 || code >= 500),
            }
        }
        failed(object, last, true)
    }
}

/// Whether the object was deleted. A 404 that does not name the object is about its endpoint.
fn is_gone(error: &RequestError, object: &Metadata) -> bool {
    let RequestError::Refused { status, .. } = error else { return false };
    status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == object.name)
}

fn failed(object: Metadata, (code, message): (u16, String), transient: bool) -> RewriteResult {
    let message = text::cut(&text::printable(&message), FAILURE_BYTES).into_owned();
    let failure =
        Failure { name: object.name, namespace: object.namespace, code: code.into(), message };
    RewriteResult::Failed { failure, transient }
}
