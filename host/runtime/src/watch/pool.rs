//! Shares one value, such as a watch, among all who ask for it by the same key.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

/// Values that live as long as someone uses them.
pub struct Pool<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Pool<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Pool<K, V> {
    /// Whether a value is in use for `key`.
    pub fn has(&self, key: &K) -> bool {
        self.0.lock().get(key).is_some_and(|value| value.strong_count() > 0)
    }

    /// How many values are in use.
    pub fn count(&self) -> usize {
        self.0.lock().values().filter(|value| value.strong_count() > 0).count()
    }

    /// The value that is in use for `key`, or else a new one.
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut pool = self.0.lock();
        if let Some(value) = pool.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        pool.retain(|_, value| value.strong_count() > 0);
        let value = Arc::new(make());
        pool.insert(key, Arc::downgrade(&value));
        value
    }
}
