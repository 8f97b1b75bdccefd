//! Recognises keys and tokens by their published shapes, and passwords by the words around them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use reinsman_protocol::Object;
use serde_json::Value;

/// Each pattern has one group, the secret itself. Where two match at one place, the first wins.
const KINDS: [(&str, &str); 13] = [
    (
        "private key",
        // Without its last line, as in cut-off output, a key runs for as long as the text could be one.
        r"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:[\w\s\\+/=:,.()]|-\w)*[\w+/]{32}(?:[\w\s\\+/=]*-----END [A-Z ]+-----|[\w+/=]*))",
    ),
    ("AWS access key", r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    ("AWS secret key", r#"(?i:secret_?access_?key)["']?\s*[=:]\s*["']?([A-Za-z0-9/+]{40})"#),
    ("GitHub token", r"\b(gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{22,})"),
    ("GitLab token", r"\b(glpat-[\w-]{20,})"),
    ("Anthropic key", r"\b(sk-ant-[\w-]{20,})"),
    ("OpenAI key", r"\b(sk-(?:proj|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{32,})"),
    ("Google API key", r"\b(AIza[\w-]{35,})"),
    ("Slack token", r"\b(xox[abeprs]-[0-9][A-Za-z0-9-]{9,})"),
    ("Stripe key", r"\b([sr]k_live_[A-Za-z0-9]{16,})"),
    ("registry token", r"\b(npm_[A-Za-z0-9]{36,}|pypi-AgE[\w-]{32,}|hf_[A-Za-z]{34,})"),
    ("JSON web token", r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,})"),
    ("password in a URL", r"://[\w.%+~-]*:([\w.+~!*^&=-][\w.%+~!*^&=$-]{7,})@"),
];

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let any = KINDS.map(|(_, pattern)| pattern).join("|");
    Regex::new(&format!("(?-u:{any})")).expect("the patterns are valid")
});

/// A password has no shape of its own.
const GIVEAWAYS: [&str; 6] = [
    r"pass(word|wd|phrase|code)(\b|_)",
    r"(\b|_)(pass|pwd?|pin|secret|token|key|auth|credentials?)\W?\s*=\s*[^\s$]",
    r"\b(pass|pwd?|pin|secret|token|(api|access)[ _-]?key|credentials?|login)\b[^.]{0,40}?(:| is| are) \S*\d",
    r"\b(credentials?|log ?in|sign ?in)\b[^.]{0,40}?(:| as| with| is| are) \S+( / |:)\S",
    r"://[^\s/:]*:[^\s/$]+@",
    r"\b(bearer \S*\d|(mysql\w*|sshpass) (.* )?-p ?\S|curl (.* )?(-u|--user) ?\S+:[^\s$])",
];

static GIVEAWAY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i){}", GIVEAWAYS.join("|"))).expect("the patterns are valid"));

/// For prose that is cheap to do without. It also objects to much that only speaks of a password.
pub fn may_hold_secret(text: &str) -> bool {
    SECRET.is_match(text) || GIVEAWAY.is_match(text)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redacted {
    pub text: String,
    /// Each kind that was found, once.
    pub kinds: Vec<&'static str>,
}

/// `text` with each secret replaced by the name of its kind; `None` if it holds none.
pub fn redact_secrets(text: &str) -> Option<Redacted> {
    let mut redacted = Redacted { text: String::new(), kinds: Vec::new() };
    let mut copied = 0;
    for (kind, secret) in SECRET.captures_iter(text).filter_map(|found| identify(&found)) {
        redacted.text.extend([&text[copied..secret.start()], "[redacted ", kind, "]"]);
        copied = secret.end();
        note(&mut redacted.kinds, kind);
    }
    (copied > 0).then(|| {
        redacted.text.push_str(&text[copied..]);
        redacted
    })
}

/// The kinds of secret anywhere in `input`, keys included.
pub(crate) fn kinds_in(input: &Object) -> Vec<&'static str> {
    let mut texts: Vec<&String> = input.keys().collect();
    let mut pending: Vec<&Value> = input.values().collect();
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                texts.extend(fields.keys());
                pending.extend(fields.values());
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    let mut kinds = Vec::new();
    let found = texts.into_iter().flat_map(|text| SECRET.captures_iter(text));
    found.filter_map(|found| identify(&found)).for_each(|(kind, _)| note(&mut kinds, kind));
    kinds
}

fn identify<'a>(found: &Captures<'a>) -> Option<(&'static str, regex::Match<'a>)> {
    KINDS.iter().zip(found.iter().skip(1)).find_map(|((kind, _), group)| Some((*kind, group?)))
}

fn note(kinds: &mut Vec<&'static str>, kind: &'static str) {
    if !kinds.contains(&kind) {
        kinds.push(kind);
    }
}
