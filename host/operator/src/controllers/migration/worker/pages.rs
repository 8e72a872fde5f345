//! The steps that write objects: a page of the listing, or those that were refused before.

use tokio::time::Instant;
use trimtab_api::{
    Reason,
    migration::{Cursor, MigrationSpec, MigrationStatus, Stage},
};
use trimtab_plan::migration::progress::{self, Tally, refusals};
use trimtab_runtime::metrics::METRICS;

use super::{
    Next, Worker,
    objects::Metadata,
    rewrite::Rewrite,
    rewriter::Rewriter,
    step::{Stepped, running},
};

impl Worker {
    pub(super) fn rewriting(&self) -> Stepped {
        running(Reason::Rewriting, format!("rewriting {}", self.target), Next::Now)
    }

    fn rewriter<'a>(&'a self, spec: &MigrationSpec, rewrite: Rewrite<'a>) -> Rewriter<'a> {
        Rewriter {
            rewrite,
            per_second: spec.max_objects_per_second.map(|rate| rate.unsigned_abs().max(1)),
            concurrency: self.context.options.concurrency,
            connections: &self.context.connections,
            pacer: &self.pacer,
        }
    }

    /// Lists and rewrites the page at the cursor. A page that is interrupted is done again later.
    pub(super) async fn rewrite_page(
        &mut self,
        spec: &MigrationSpec,
        status: &mut MigrationStatus,
        cursor: &Cursor,
        rewrite: Rewrite<'_>,
    ) -> Stepped {
        let objects = rewrite.objects.clone();
        let (rewriter, is_mending) = (self.rewriter(spec, rewrite), cursor.stage == Stage::Mending);
        let page = tokio::select! {
            page = rewriter.page(cursor.continue_token.as_deref(), is_mending) => page?,
            () = self.interruption() => return Ok((None, Next::Now)),
        };
        let Some(page) = page else {
            self.progress(status).list_from_the_start();
            return self.rewriting();
        };
        let Some(tally) = rewriter.rewrite(page.objects, self.interruption()).await? else {
            return Ok((None, Next::Now));
        };
        if is_mending {
            self.progress(status).finish_mending_page(tally, page.continue_token);
        } else {
            count_migrated(&tally);
            self.progress(status).finish_page(tally, page.continue_token, page.remaining);
        }
        // It worked, so the next page need not ask discovery again.
        self.built_in = self.crd.is_none().then_some(objects);
        self.rewriting()
    }

    /// Tries the failed objects again after a wait, or lists them all again if some are forgotten.
    pub(super) async fn retry(
        &mut self,
        spec: &MigrationSpec,
        status: &mut MigrationStatus,
        cursor: &Cursor,
        rewrite: Rewrite<'_>,
    ) -> Stepped {
        let deadline = self.deadline(
            (cursor.run, cursor.attempt, cursor.stage),
            progress::retry_delay(cursor.attempt),
        );
        if Instant::now() < deadline {
            return running(
                Reason::Retrying,
                refusals(status, "will be tried again").message,
                Next::At(deadline),
            );
        }
        let mut progress = self.progress(status);
        let Some(failures) = progress.all_failures() else {
            progress.next_attempt();
            progress.list_from_the_start();
            return self.rewriting();
        };
        let batch = failures.iter().cloned();
        let batch = batch.map(|failure| Metadata {
            name: failure.name,
            namespace: failure.namespace,
            ..Metadata::default()
        });
        let batch = batch.collect();
        if let Some(tally) =
            self.rewriter(spec, rewrite).rewrite(batch, self.interruption()).await?
        {
            count_migrated(&tally);
            self.progress(status).finish_retry(tally);
        }
        Ok((None, Next::Now))
    }
}

fn count_migrated(tally: &Tally) {
    METRICS.migrated.inc_by(tally.done.try_into().unwrap_or(0));
}
