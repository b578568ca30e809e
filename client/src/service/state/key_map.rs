//! A map by the state's keys. It sorts them only once a range is asked for: in a large tree, each
//! look-up misses the processor's cache several times.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::OnceLock;

use super::blob::Blob;

/// Bounds with something between them.
pub(super) type KeyRange<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

#[derive(Clone)]
pub(super) struct KeyMap<V> {
    values: HashMap<Blob, V>,
    order: OnceLock<BTreeSet<Blob>>,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { values: HashMap::new(), order: OnceLock::new() }
    }
}

impl<V> KeyMap<V> {
    pub(super) fn get(&self, key: &Blob) -> Option<&V> {
        self.values.get(key)
    }

    pub(super) fn first(&self, range: KeyRange<'_>) -> Option<(&Blob, &V)> {
        let order = self.order.get_or_init(|| self.values.keys().cloned().collect());
        self.values.get_key_value(order.range::<[u8], _>(range).next()?)
    }

    pub(super) fn insert(&mut self, key: Blob, value: V) -> Option<V> {
        self.order.get_mut().map(|order| order.insert(key.clone()));
        self.values.insert(key, value)
    }

    pub(super) fn remove(&mut self, key: &Blob) {
        self.order.get_mut().map(|order| order.remove(key));
        self.values.remove(key);
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&V) -> bool) {
        self.values.retain(|_, value| keeps(value));
        self.order
            .get_mut()
            .into_iter()
            .for_each(|order| order.retain(|key| self.values.contains_key(key)));
    }

    #[cfg(feature = "disk-store")]
    pub(super) fn sorted(&self) -> Vec<(&Blob, &V)> {
        let mut entries = Vec::from_iter(&self.values);
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }
}
