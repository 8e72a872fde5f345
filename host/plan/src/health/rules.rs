//! A source's own rules for its health. Each list replaces the host's judgement of one condition.

use kube_core::DynamicObject;
use serde_json::{Value, json};
use trimtab_api::{
    Reason,
    rollup::{HealthRule, Source},
};
use trimtab_decision::conditions::Status;

use super::HealthConditions;
use crate::json::{condition, str_or_empty};

/// `availableWhen`, `progressingWhen` and `degradedWhen`. The default has no rules.
#[derive(Clone, Copy, Default)]
pub struct HealthRules<'a> {
    available: &'a [HealthRule],
    progressing: &'a [HealthRule],
    degraded: &'a [HealthRule],
}

/// What one rule finds in an object.
struct Finding {
    holds: bool,
    reason: String,
    message: String,
}

impl<'a> HealthRules<'a> {
    pub fn of(source: &'a Source) -> Self {
        Self {
            available: &source.available_when,
            progressing: &source.progressing_when,
            degraded: &source.degraded_when,
        }
    }

    /// Whether they look at more than the metadata and the status, which is all that most watches keep.
    pub fn need_whole_objects(self) -> bool {
        let mut fields = self.all().filter_map(|rule| rule.field.as_deref());
        fields.any(|field| !field.starts_with("/status/") && !field.starts_with("/metadata/"))
    }

    pub(super) fn condition_types(self) -> impl Iterator<Item = &'a str> {
        self.all().filter_map(|rule| rule.condition.as_deref())
    }

    fn all(self) -> impl Iterator<Item = &'a HealthRule> {
        self.available.iter().chain(self.progressing).chain(self.degraded)
    }

    pub(super) fn apply(
        self,
        mut health: HealthConditions,
        object: &DynamicObject,
    ) -> HealthConditions {
        if self.all().next().is_none() {
            return health;
        }
        let object = json!(object);
        // Available needs every rule to hold, and the other two need one.
        for (type_, rules, is_healthy) in [
            ("Available", self.available, true),
            ("Progressing", self.progressing, false),
            ("Degraded", self.degraded, false),
        ] {
            if rules.is_empty() {
                continue;
            }
            let mut findings = rules.iter().map(|rule| find(rule, &object));
            health = match findings.find(|finding| finding.holds != is_healthy) {
                Some(Finding { holds, reason, message }) => {
                    health.with(type_, Status::from(holds), &reason, &message)
                }
                None => health.with_reason(type_, is_healthy.into(), &Reason::AsExpected, ""),
            };
        }
        health
    }
}

fn find(rule: &HealthRule, object: &Value) -> Finding {
    match &rule.condition {
        Some(type_) => find_condition(rule, type_, condition(&object["status"], type_)),
        None => find_field(rule, object),
    }
}

fn find_condition(rule: &HealthRule, type_: &str, found: &Value) -> Finding {
    if found.is_null() {
        let message = format!("it has no condition {type_}");
        return Finding { holds: false, reason: Reason::NoConditions.to_string(), message };
    }
    let (status, reason) = (text_of(&found["status"]), str_or_empty(&found["reason"]));
    let holds = status.eq_ignore_ascii_case(rule.status.as_deref().unwrap_or("True"))
        && rule.reason.as_deref().is_none_or(|wanted| wanted == reason);
    let mut message = format!("{type_} is {status}");
    if let Some(theirs) = found["message"].as_str().filter(|theirs| !theirs.is_empty()) {
        message += &format!(": {theirs}");
    }
    Finding { holds, reason: if reason.is_empty() { type_ } else { reason }.into(), message }
}

fn find_field(rule: &HealthRule, object: &Value) -> Finding {
    let field = rule.field.as_deref().unwrap_or_default();
    let wanted = rule.equals.as_ref().map(text_of).unwrap_or_default();
    let found = object.pointer(field).map(text_of);
    let holds = found.as_ref() == Some(&wanted);
    let message = match found {
        None => format!("{field} is not set"),
        Some(_) if holds => format!("{field} is {wanted}"),
        // Any other part of an object may be secret.
        Some(found) if field.starts_with("/status/") => format!("{field} is {found}, not {wanted}"),
        Some(_) => format!("{field} is not {wanted}"),
    };
    let reason = if holds { Reason::FieldMatches } else { Reason::FieldDiffers };
    Finding { holds, reason: reason.to_string(), message }
}

/// Values are compared as text, so that it does not matter whether `true` or `3` is in quotes.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
