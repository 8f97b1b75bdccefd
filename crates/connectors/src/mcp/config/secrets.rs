//! Which of the values that a local server is given may be secret.

use std::collections::BTreeMap;

use url::Url;

const SECRET_NAMES: [&str; 8] = ["AUTH", "COOKIE", "CRED", "KEY", "PASS", "PWD", "SECRET", "TOKEN"];
const LONGEST_SETTING: usize = 11;
const SHORTEST_TOKEN: usize = 16;

/// A variable is taken for a secret unless it is plainly none, and an argument only if it looks like one.
pub(super) fn among(
    words: &[String],
    env: &BTreeMap<String, String>,
    filled: &[(String, String)],
) -> Vec<String> {
    let variables = env.iter().chain(filled.iter().map(|(name, value)| (name, value)));
    let variables = variables.filter(|(name, value)| is_secret_name(name) || !is_setting(name, value));
    let arguments = words.iter().zip(&words[1..]).filter_map(|(before, word)| {
        let named = word.split_once(['=', ':']).filter(|(name, _)| is_secret_name(name));
        let is_flagged = before.starts_with('-') && !before.contains('=') && is_secret_name(before);
        let url = word.split_once('=').filter(|_| word.starts_with('-')).map_or(&**word, |(_, url)| url);
        let is_secret = is_flagged || has_login(url) || !word.starts_with('/') && holds_token(word);
        named.map(|(_, value)| value.trim()).or(is_secret.then_some(word))
    });
    let all = variables.map(|(_, value)| value.as_str()).chain(arguments);
    all.filter(|value| !value.is_empty()).map(str::to_owned).collect()
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    name != "PWD" && SECRET_NAMES.iter().any(|word| name.contains(word))
}

/// A short word, a path, or a bare URL.
fn is_setting(name: &str, value: &str) -> bool {
    let is_word = value.len() <= LONGEST_SETTING
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let is_place = ["PATH", "DIR", "FILE", "ROOT", "HOME"].iter().any(|word| name.ends_with(word));
    let is_path = is_place || value.starts_with(['/', '.']) && !holds_token(value);
    is_word
        || is_path
        || value.contains("://") && Url::parse(value).is_ok() && !has_login(value) && !holds_token(value)
}

fn has_login(text: &str) -> bool {
    text.contains("://") && text.contains(['@', '?']) && !text.starts_with("git+")
        || Url::parse(text).is_ok_and(|url| url.password().is_some())
}

fn holds_token(text: &str) -> bool {
    let is_random =
        |run: &str| run.len() >= SHORTEST_TOKEN && run.chars().filter(char::is_ascii_digit).count() > 1;
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).any(is_random)
}
