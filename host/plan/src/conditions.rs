//! Conditions, written the same way by every controller.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use trimtab_api::{Reason, find_condition};
use trimtab_decision::{
    Timestamp,
    conditions::{Merged, Status},
    text,
};

use crate::{Cause, time};

/// The three states that kstatus tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// Working, or waiting for something that will come.
    Reconciling,
    /// Needs a person.
    Stalled,
}

/// What [`Conditions::set_health`] last wrote.
pub fn health(conditions: &[Condition]) -> Option<(Health, Cause)> {
    let ready = find_condition(conditions, "Ready")?;
    let health = match find_condition(conditions, "Stalled") {
        Some(stalled) if stalled.status == "True" => Health::Stalled,
        _ if ready.status == "True" => Health::Ready,
        _ => Health::Reconciling,
    };
    Some((health, Cause::of_condition(ready)))
}

/// Edits a status's conditions, moving a transition time only when its status changes.
pub struct Conditions<'a> {
    pub list: &'a mut Vec<Condition>,
    pub generation: Option<i64>,
    pub now: Timestamp,
}

impl Conditions<'_> {
    pub fn set(&mut self, type_: &str, holds: bool, cause: &Cause) {
        self.put(type_, holds.into(), cause.reason.as_str(), cause.message.clone());
    }

    /// Sets Available, Progressing, Degraded and the like, and the health that follows from them.
    pub fn set_merged(&mut self, merged: &[Merged]) {
        for Merged { type_, status, reason, message } in merged {
            let lines: Vec<_> = message.lines().map(text::printable).collect();
            self.put(
                type_,
                *status,
                reason,
                text::cut(&lines.join("\n"), text::MESSAGE_BYTES).into(),
            );
        }
        let find = |type_: &str| merged.iter().find(|condition| condition.type_ == type_);
        let cause = |condition: &Merged| {
            Cause::new(condition.reason.as_str().into(), condition.message.replace('\n', "; "))
        };
        let (health, cause) = match (find("Degraded"), find("Available"), find("Progressing")) {
            (Some(degraded), _, _) if degraded.status == Status::True => {
                (Health::Stalled, cause(degraded))
            }
            (_, None, _) => (
                Health::Reconciling,
                Cause::new(Reason::NoData, "the plugin gave no Available condition"),
            ),
            (_, Some(available), _) if available.status != Status::True => {
                (Health::Reconciling, cause(available))
            }
            (_, _, Some(progressing)) if progressing.status == Status::True => {
                (Health::Reconciling, cause(progressing))
            }
            (Some(degraded), _, _) if degraded.status == Status::Unknown => {
                (Health::Reconciling, cause(degraded))
            }
            (_, Some(available), _) => (Health::Ready, cause(available)),
        };
        self.set_health(health, &cause);
    }

    fn put(&mut self, type_: &str, status: Status, reason: &str, message: String) {
        let mut new = Condition {
            type_: type_.into(),
            status: format!("{status:?}"),
            reason: reason.into(),
            message,
            observed_generation: self.generation,
            last_transition_time: time::time(self.now),
        };
        match self.list.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time.clone();
                }
                *old = new;
            }
            None => self.list.push(new),
        }
    }

    /// For a condition that says nothing when False: only a True one gets the message.
    pub fn flag(&mut self, type_: &str, holds: bool, cause: &Cause) {
        let brief = Cause::new(cause.reason.clone(), "");
        self.set(type_, holds, if holds { cause } else { &brief });
    }

    pub fn set_health(&mut self, health: Health, cause: &Cause) {
        self.set("Ready", health == Health::Ready, cause);
        self.flag("Reconciling", health == Health::Reconciling, cause);
        self.flag("Stalled", health == Health::Stalled, cause);
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn only_a_change_of_status_moves_the_transition_time() {
        let long_ago = Time(jiff::Timestamp::UNIX_EPOCH);
        let mut list = Vec::new();
        let mut conditions =
            Conditions { list: &mut list, generation: Some(1), now: Timestamp(100) };
        conditions.set("Ready", false, &Cause::new(Reason::Held, "a"));
        conditions.list[0].last_transition_time = long_ago.clone();

        conditions.set("Ready", false, &Cause::new(Reason::Paused, "b"));
        assert_eq!(conditions.list[0].last_transition_time, long_ago);
        conditions.set("Ready", true, &Cause::new(Reason::Paused, "b"));
        assert_ne!(conditions.list[0].last_transition_time, long_ago);
        assert_eq!(list.len(), 1);
    }
}
