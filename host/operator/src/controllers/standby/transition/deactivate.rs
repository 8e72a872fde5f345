//! Putting the application back to sleep, with every claim kept.

use std::collections::HashMap;

use trimtab_runtime::executor::write;

use super::{Outcome, Place, Refusal, Transition, id_of};
use crate::controllers::standby::{
    claims,
    inventory::{Entry, Form, State},
};

impl Transition<'_> {
    pub async fn deactivate(mut self, remove_unstashed: bool) -> Result<(), Refusal> {
        let entries = self.mark(State::Deactivating, &HashMap::new()).await?.entries;
        let mut is_complete = true;
        for form in [Form::Stashed, Form::Suspended] {
            for entry in entries.iter().filter(|entry| entry.form == form) {
                let outcome = match form {
                    Form::Stashed => self.restash(entry, remove_unstashed).await,
                    _ => self.switch(entry, true).await,
                };
                is_complete &= outcome.is_ok();
                self.tell(&entry.identity, outcome);
            }
        }
        if is_complete {
            self.mark(State::Dormant, &HashMap::new()).await.map(drop)
        } else {
            Ok(())
        }
    }

    async fn restash(&self, entry: &Entry, remove: bool) -> Result<Outcome, Refusal> {
        let Place::Ours(api, live) = self.look(entry).await? else { return Ok(Outcome::Unchanged) };
        if !remove {
            return Ok(Outcome::LeftRunning);
        }
        if !self.dry_run {
            claims::protect(&self.client, &id_of(entry, &live)).await?;
            write::delete(&api, &*live).await?;
        }
        Ok(Outcome::Removed)
    }
}
