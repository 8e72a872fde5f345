//! The contract's form of a map, which labels, annotations and the like use.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A map with string keys, kept as a sorted list so that it crosses the contract as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pairs<V = String>(pub(crate) Vec<(String, V)>);

impl<V> Pairs<V> {
    /// Returns the value for `key`, if there is one.
    pub fn get(&self, key: &str) -> Option<&V> {
        let found = self.0.binary_search_by(|(other, _)| other.as_str().cmp(key));
        found.ok().map(|index| &self.0[index].1)
    }

    /// Gives `key` this value, in place of any that it had.
    pub fn set(&mut self, key: &str, value: V) {
        match self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (key.into(), value)),
        }
    }

    /// Whether there is a value for `key`.
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns the keys and their values, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether the map has no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<V> Default for Pairs<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// Of two values for one key, the later wins.
impl<K: Into<String>, V> FromIterator<(K, V)> for Pairs<V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(items: I) -> Self {
        let items: Vec<_> = items.into_iter().map(|(k, v)| (k.into(), v)).collect();
        if items.is_sorted_by(|a, b| a.0 < b.0) {
            return Self(items);
        }
        let mut sorted = BTreeMap::new();
        sorted.extend(items);
        Self(sorted.into_iter().collect())
    }
}

impl<V: Serialize> Serialize for Pairs<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Pairs<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<String, V>>::deserialize(deserializer)?;
        Ok(map.into_iter().flatten().collect())
    }
}
