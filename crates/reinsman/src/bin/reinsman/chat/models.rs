//! Short names for models: a word of a name, such as `opus`, stands for the newest model that has it.

/// The short names that are listed. Any other word of a name works too.
const FAMILIES: [&str; 10] =
    ["sonnet", "opus", "haiku", "fable", "sol", "astra", "terra", "luna", "flash", "pro"];

/// Each short name that stands for one of `models`, with that model.
pub(super) fn short_names(models: &[String]) -> impl Iterator<Item = (&'static str, &str)> {
    FAMILIES.into_iter().filter_map(|family| Some((family, newest(family, models)?)))
}

/// A whole name stands for itself.
pub(super) fn full_name<'a>(name: &'a str, models: &'a [String]) -> &'a str {
    if name.contains('/') || name.starts_with("claude-") {
        name
    } else {
        newest(name, models).unwrap_or(name)
    }
}

/// Among the first provider's that match, and of equally new ones the plainest.
fn newest<'a>(part: &str, models: &'a [String]) -> Option<&'a str> {
    let words = |name: &str| format!("-{}-", name.to_lowercase().replace(['/', '.', ' '], "-"));
    let provider = |name: &'a str| name.split_once('/').map(|(provider, _)| provider);
    let mut found =
        Vec::from_iter(models.iter().map(String::as_str).filter(|it| words(it).contains(&words(part))));
    // Bedrock has most models again, under a name for each region.
    let first = provider(found.iter().min_by_key(|name| provider(name) == Some("bedrock"))?);
    found.retain(|name| provider(name) == first);
    let id = |name: &str| words(name.rsplit('/').next().unwrap_or(name));
    found
        .into_iter()
        .max_by_key(|name| (id(name) == words(part), version(name), std::cmp::Reverse(name.len())))
}

/// Its first numbers, without a date.
fn version(name: &str) -> Vec<u8> {
    let numbers = name.split(['-', '.']).map(|word| word.parse().ok().filter(|_| word.len() == 1));
    numbers.skip_while(Option::is_none).map_while(|number| number).collect()
}
