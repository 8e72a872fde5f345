//! What was decided, as JSON Lines under the state folder.

mod history;
mod reader;
mod segments;
mod writer;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_decision::{
    Context, Decision, DecisionKind, Fault, Timestamp, substance, with_decision,
};

pub use self::{
    reader::{Damage, read_file, read_files, read_folder, read_lines},
    writer::Journal,
};
use crate::{Limits, Outcome};

/// The version of the format that this release writes. It reads this one and all earlier ones.
pub const VERSION: u32 = 1;

/// What a decision was about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Empty for a cluster-wide decision, which is about every subject of its kind.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Which of the subject's objects, for a decision that is made once for each.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub object: String,
}

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name, object } = self;
        match (namespace.as_str(), name.as_str()) {
            (_, "") => write!(f, "every {kind}")?,
            ("", _) => write!(f, "{kind} {name}")?,
            _ => write!(f, "{kind} {namespace}/{name}")?,
        }
        if object.is_empty() { Ok(()) } else { write!(f, ", {object}") }
    }
}

/// What made a decision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    pub plugin: String,
    pub digest: String,
    /// The limits of the call. A replay needs them to meet the same faults.
    pub limits: Limits,
}

/// The names of the policies that matched a subject, besides the one that decided.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OtherPolicies {
    /// The guards, in the order in which they were asked. Each answer is a record of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<String>,
    /// The deciding policies that lost by priority or name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outranked: Vec<String>,
}

/// One decision, which is one line of the journal. The request and the answer are in their JSON
/// form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub time: Timestamp,
    pub decision: DecisionKind,
    pub subject: About,
    #[serde(flatten)]
    pub author: Author,
    /// The subject's other policies. The deciding policy's record has them, and a guard's does not.
    #[serde(flatten)]
    pub others: OtherPolicies,
    pub request: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    pub fuel: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

/// A subject, and the name of one of its guards or None for its deciding policy.
type Series = (About, Option<String>);

impl Record {
    pub fn new<D: Decision>(
        subject: About,
        author: Author,
        request: &D::Request,
        outcome: Outcome<D>,
    ) -> Self {
        Self {
            version: VERSION,
            time: D::context(request).now,
            decision: D::KIND,
            subject,
            author,
            others: OtherPolicies::default(),
            request: json!(request),
            answer: outcome.answer.as_ref().ok().map(|answer| json!(**answer)),
            fault: outcome.answer.err(),
            fuel: outcome.usage.fuel,
            log: outcome.usage.log,
        }
    }

    /// Whether this is a guard's answer, which could only hold back the deciding policy's.
    pub fn is_guard(&self) -> bool {
        self.request["context"]["extra"]["mode"] == "Guard"
    }

    /// The part of the answer that the host acts on: no reason and no message, and sets in order.
    pub fn substance(&self) -> Option<Value> {
        let answer = self.answer.as_ref()?;
        with_decision!(self.decision, D => substance::<D>(answer))
    }

    /// The request without what changes by itself, which is the time, the samples and the lists.
    ///
    /// Two calls that are alike in this and in their answers count as one.
    pub fn steady_request(&self) -> Value {
        let mut request = self.request.clone();
        request["context"]["now"].take();
        for alias in self.restless_aliases() {
            request["context"]["references"][alias].take();
        }
        request
    }

    /// What tells this answer from the one before it, for the same [`Self::steady_request`].
    pub fn steady_answer(&self) -> Value {
        let mut substance = json!(self.substance());
        if let Some(answer) = &self.answer
            && !self.restless_aliases().is_empty()
        {
            // Each sample asks anew, so a time to ask again moves on with it. A sample that gives
            // another reason is worth a record.
            substance["why"] = answer["why"]["reason"].clone();
        }
        json!([substance, self.fault.as_ref().map(|fault| fault.reason)])
    }

    /// Whose records this one follows: those of its subject's deciding policy, or of one of its guards.
    fn series(&self) -> Series {
        (self.subject.clone(), if self.is_guard() { self.author.policy.clone() } else { None })
    }

    /// What stays the same while its subject only makes progress, as within one batch of a rollout.
    fn step(&self) -> Value {
        let mut request = self.steady_request();
        for field in with_decision!(self.decision, D => D::PROGRESS_FIELDS) {
            request.pointer_mut(field).map(Value::take);
        }
        let mut answer = json!(self.answer);
        if let Some(why) = answer.get_mut("why") {
            *why = why["reason"].clone();
        }
        remove_messages(&mut answer);
        let fault = self.fault.as_ref().map(|fault| fault.reason);
        json!([self.author, self.others, request, answer, fault])
    }

    /// The metrics, and the references by selector, which change with any write to any of their objects.
    fn restless_aliases(&self) -> Vec<String> {
        let extra = serde_json::from_value(self.request["context"]["extra"].clone());
        let context = Context { extra: extra.unwrap_or_default(), ..Context::default() };
        let mut aliases = context.metric_aliases().unwrap_or_default();
        let references = self.request["context"]["references"].as_object().into_iter().flatten();
        aliases
            .extend(references.filter(|(_, shown)| shown.is_array()).map(|(key, _)| key.clone()));
        aliases
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        let reason = |record: &Self| record.fault.as_ref().map(|fault| fault.reason);
        self.substance() == other.substance() && reason(self) == reason(other)
    }
}

/// Messages count pods and name them, where reasons do not.
fn remove_messages(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("message");
            fields.values_mut().for_each(remove_messages);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_messages),
        _ => {}
    }
}
