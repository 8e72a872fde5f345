//! Which objects of a kind are meant, and how much of that the API server can be asked to do.

use kube_core::ObjectMeta;
use trimtab_api::Selector;

/// The longest value of a label, and the longest key without its prefix.
const LONGEST_NAME: usize = 63;
const LONGEST_PREFIX: usize = 253;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Selection {
    #[default]
    All,
    Name(String),
    Labels(Selector),
}

impl Selection {
    pub fn includes(&self, object: &ObjectMeta) -> bool {
        match self {
            Self::All => true,
            Self::Name(name) => object.name.as_ref() == Some(name),
            Self::Labels(selector) => {
                selector.matches(object.labels.as_ref().unwrap_or(&Default::default()))
            }
        }
    }

    /// A label selector for a list that has at least these objects. A term that no label could have is
    /// left out, because the API server would refuse it or read it as other terms.
    pub fn label_query(&self) -> Option<String> {
        let Self::Labels(selector) = self else { return None };
        let mut legal = selector.clone();
        legal.match_labels.retain(|key, value| is_key(key) && (value.is_empty() || is_name(value)));
        legal
            .match_expressions
            .retain(|term| is_key(&term.key) && term.values.iter().all(|value| is_name(value)));
        if legal.is_empty() {
            return None;
        }
        Some(kube_core::Selector::from(&legal).to_string())
    }
}

fn is_key(key: &str) -> bool {
    let Some((prefix, name)) = key.split_once('/') else { return is_name(key) };
    let is_dns_label =
        |part: &str| is_name(part) && !part.contains(|c: char| c == '_' || c.is_uppercase());
    is_name(name) && prefix.len() <= LONGEST_PREFIX && prefix.split('.').all(is_dns_label)
}

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= LONGEST_NAME
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || matches!(c, '-' | '_' | '.'))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_query_has_only_the_terms_that_the_api_server_would_read_as_written() {
        let term = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]});
        for (selector, expected) in [
            (json!({}), None),
            (json!({"matchLabels": {"a.test/app": "web-1"}}), Some("a.test/app=web-1")),
            (json!({"matchLabels": {"app": "web,tier=db", "team": "a"}}), Some("team=a")),
            (json!({"matchLabels": {"A.test/app": "web", "!app": "web", "app": "-"}}), None),
            (json!({"matchLabels": {"app": "x".repeat(64), "a/b/c": "d"}}), None),
            (json!({"matchLabels": {"a.test/leader": "", "b": "c"}}), Some("a.test/leader=,b=c")),
            (term("In", &["db", "web"]), Some("tier in (db,web)")),
            (term("NotIn", &["db", "a b"]), None),
            (term("DoesNotExist", &[]), Some("!tier")),
        ] {
            let selection = Selection::Labels(from_value(selector.clone()).unwrap());
            assert_eq!(selection.label_query().as_deref(), expected, "{selector}");
        }
    }
}
