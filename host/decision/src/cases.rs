//! Case files: requests with the answers, or faults, that a plugin should give.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{
    Checked, Decision, DecisionKind, Fault, FaultReason,
    document::{Document, DocumentError},
    substance,
};

/// The content of a case file whose requests have the type `R`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseFile<R> {
    /// The decision that all the cases are for.
    pub decision: DecisionKind,
    /// A reference to the plugin that `trimtab test` uses if its command line names none.
    pub plugin: Option<String>,
    /// The cases, in the file's order.
    pub cases: Vec<Case<R>>,
}

/// One request, with either the answer or the fault that it should get.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case<R> {
    /// What a report calls the case.
    pub name: String,
    /// What the plugin is asked.
    pub request: R,
    /// A part of the answer, in its JSON form. Fields that it leaves out are not compared.
    pub expect: Option<Value>,
    /// The way in which the call should fail.
    pub expect_fault: Option<FaultReason>,
}

impl CaseFile<IgnoredAny> {
    /// Reads everything but the requests, whose type depends on the file's `decision`.
    pub fn outline(document: &Document) -> Result<Self, DocumentError> {
        document.parse()
    }
}

/// Reads the cases of a file, which must be for decision `D`.
pub fn read<D: Decision>(document: &Document) -> Result<Vec<Case<D::Request>>, DocumentError> {
    let invalid = |message: String| Err(DocumentError::Content(message));
    let outline = CaseFile::outline(document)?;
    if outline.decision != D::KIND {
        return invalid(format!("these are {} cases, not {}", outline.decision, D::KIND));
    }
    if outline.cases.is_empty() {
        return invalid("it has no cases".into());
    }
    for Case { name, expect, expect_fault, .. } in &outline.cases {
        if expect.is_some() == expect_fault.is_some() {
            return invalid(format!("case {name:?} needs either `expect` or `expectFault`"));
        }
    }
    // A misspelt field would be compared with nothing. Other errors may come of `expect` being only a part.
    match document.parse::<Expectations<D::Answer>>() {
        Err(error) if error.to_string().contains("unknown field `") => Err(error),
        _ => Ok(document.parse::<CaseFile<D::Request>>()?.cases),
    }
}

#[derive(Deserialize)]
struct Expectations<A> {
    #[serde(rename = "cases")]
    _cases: Vec<Expectation<A>>,
}

#[derive(Deserialize)]
struct Expectation<A> {
    #[serde(rename = "expect")]
    _expect: Option<A>,
}

impl<R> Case<R> {
    /// Returns a line for each way in which `outcome` departs from what the case expects. There are
    /// none if the case passes.
    pub fn differences<D>(&self, outcome: &Result<Checked<D>, Fault>) -> Vec<String>
    where
        D: Decision<Request = R>,
    {
        match (outcome, self.expect_fault) {
            (Err(fault), Some(expected)) if fault.reason == expected => Vec::new(),
            (Err(fault), Some(expected)) => vec![format!("expected {expected}, got {fault}")],
            (Err(fault), None) => vec![format!("expected an answer, got {fault}")],
            (Ok(_), Some(expected)) => vec![format!("expected {expected}, got an answer")],
            (Ok(answer), None) => {
                let mut found = Vec::new();
                let actual = serde_json::json!(**answer);
                if let Some(expected) = &self.expect {
                    compare::<D>("answer", expected, &actual, &mut found);
                }
                found
            }
        }
    }
}

/// Returns an `expect` that `answer` meets, and that holds only its [`substance`].
///
/// Both are in the JSON form. The result is None if `answer` is not an object.
pub fn expectation<D: Decision>(answer: &Value) -> Option<Value> {
    let mut expected = substance::<D>(answer)?;
    for list in D::UNORDERED_LISTS {
        let is_keyed = D::KEYED_LISTS.iter().any(|(keyed, _)| keyed == list);
        // A case matches a list without a key item by item, so it keeps the plugin's own order.
        if !is_keyed && let Some(items) = answer.get(list) {
            expected[list] = items.clone();
        }
    }
    Some(expected)
}

/// Returns the field that identifies the items of the list at `path`, if that list has one.
fn key_of<D: Decision>(path: &str) -> Option<&'static str> {
    let field = path.strip_prefix("answer.")?;
    D::KEYED_LISTS.iter().find(|(list, _)| *list == field).map(|(_, key)| *key)
}

/// Objects match by the fields given, keyed lists by their key, and other lists item by item.
fn compare<D: Decision>(path: &str, expected: &Value, actual: &Value, found: &mut Vec<String>) {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in fields {
                compare::<D>(&format!("{path}.{key}"), value, &actual[key], found);
            }
        }
        (Value::Array(wanted), Value::Array(given))
            if !wanted.is_empty()
                && let Some(key) = key_of::<D>(path) =>
        {
            for item in wanted {
                let id = &item[key];
                let twin = given.iter().find(|other| other[key] == *id).unwrap_or(&Value::Null);
                compare::<D>(&format!("{path}[{id}]"), item, twin, found);
            }
        }
        (Value::Array(wanted), Value::Array(given)) if wanted.len() == given.len() => {
            for (index, (wanted, given)) in wanted.iter().zip(given).enumerate() {
                compare::<D>(&format!("{path}[{index}]"), wanted, given, found);
            }
        }
        _ if is_same(path, expected, actual) => {}
        _ => found.push(format!("{path}: expected {expected}, got {actual}")),
    }
}

/// A time and a Kubernetes condition's status each have more than one spelling, in any answer.
fn is_same(path: &str, expected: &Value, actual: &Value) -> bool {
    fn same_as<'a, T: Deserialize<'a> + PartialEq>(a: &'a Value, b: &'a Value) -> bool {
        matches!((T::deserialize(a), T::deserialize(b)), (Ok(a), Ok(b)) if a == b)
    }
    expected == actual
        || (path.ends_with(".recheckAt") && same_as::<crate::Timestamp>(expected, actual))
        || (path.ends_with(".status") && same_as::<crate::conditions::Status>(expected, actual))
}
