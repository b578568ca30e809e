//! Finding an API by what a user typed, and what they may have meant.

use klamm::wire::Api;

const MOST_SUGGESTIONS: usize = 4;

/// By number, or by name in any letter case, with or without dashes and underscores.
pub(crate) fn api(text: &str) -> Result<&'static Api, String> {
    let found = match text.parse() {
        Ok(key) => Api::from_key(key),
        Err(_) => Api::all().find(|api| same(api.name(), text)),
    };
    found.ok_or_else(|| {
        let hint = suggest(text, Api::all().map(Api::name));
        format!("no API is named {text:?}; {}", hint.unwrap_or("see `klamm explain apis`".into()))
    })
}

/// Whether two names differ only in letter case and separators.
pub(crate) fn same(one: &str, other: &str) -> bool {
    plain(one) == plain(other)
}

/// `did you mean A or B?`, if any of the names is close to the text or contains it.
pub(crate) fn suggest<'a>(text: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let text = plain(text);
    let mut close: Vec<_> = names
        .filter_map(|name| {
            let likeness = strsim::normalized_damerau_levenshtein(&text, &plain(name));
            let contains = text.len() > 2 && plain(name).contains(&text);
            (likeness >= 0.7 || contains).then_some((likeness, name))
        })
        .collect();
    close.sort_by(|one, other| other.0.total_cmp(&one.0));
    let names: Vec<_> = close.iter().take(MOST_SUGGESTIONS).map(|close| close.1).collect();
    (!names.is_empty()).then(|| format!("did you mean {}?", names.join(" or ")))
}

fn plain(name: &str) -> String {
    name.replace(['-', '_', '.', ' '], "").to_ascii_lowercase()
}
