//! Finding a setting by its name, or by a misspelling of it.

use super::setting::Setting;
use super::table::SETTINGS;

impl Setting {
    /// Every setting, those of one scope together.
    pub fn all() -> &'static [Self] {
        SETTINGS
    }

    /// The setting with this name or alias. librdkafka's prefix `topic.` may stand in front.
    pub fn find(key: &str) -> Option<&'static Self> {
        let named = |key| SETTINGS.iter().find(|setting| setting.names().any(|name| name == key));
        named(key).or_else(|| named(key.strip_prefix("topic.")?))
    }

    /// The name or alias that a misspelt key was likely meant to be.
    pub fn suggest(key: &str) -> Option<&'static str> {
        let key = key.to_lowercase().replace(['_', '-'], ".");
        let names = SETTINGS.iter().flat_map(Self::names);
        let nearest = names.map(|name| (edits_between(&key, name), name)).min();
        nearest.filter(|(edits, name)| *edits <= name.len().div_ceil(5)).map(|(_, name)| name)
    }
}

/// Levenshtein's distance. A crate for it would add to the default build.
fn edits_between(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for old in from.bytes() {
        let mut diagonal = row[0];
        row[0] += 1;
        for (index, new) in to.bytes().enumerate() {
            let replace = diagonal + usize::from(old != new);
            diagonal = row[index + 1];
            row[index + 1] = replace.min(diagonal + 1).min(row[index] + 1);
        }
    }
    row[to.len()]
}
