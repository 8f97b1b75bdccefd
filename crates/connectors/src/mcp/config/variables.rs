//! The variables in an entry, and the file of variables that it may name.

use std::path::Path;

use serde_json::Value;

pub struct Variables<'a> {
    /// The directory that the agent works in.
    pub project: &'a Path,
    pub env: &'a dyn Fn(&str) -> Option<String>,
}

impl Variables<'_> {
    /// Adds to `filled` what it takes from the environment. A value is not searched for further variables.
    pub(super) fn expand(&self, text: &str, filled: &mut Vec<(String, String)>) -> Result<String, String> {
        if text.contains("{file:") {
            return Err("\"{file:…}\" is not supported; use a variable".into());
        }
        let text = text.replace("${env:", "{env:").replace("{env:", "${env:");
        let (mut expanded, mut text) = match (self.env)("HOME").zip(text.strip_prefix("~/")) {
            Some((home, rest)) => (home + "/", rest),
            None => (String::new(), text.as_str()),
        };
        while let Some((before, rest)) = text.split_once("${") {
            let (inside, after) = split_at_closing(rest).ok_or("a \"${\" is never closed")?;
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
            let value = match (self.value(name, filled), default) {
                (Ok(value), Some(default)) if value.is_empty() => self.expand(default, filled),
                (Err(_), Some(default)) => self.expand(default, filled),
                (value, _) => value,
            };
            expanded.extend([before, &value?]);
            text = after;
        }
        Ok(expanded + text)
    }

    fn value(&self, name: &str, filled: &mut Vec<(String, String)>) -> Result<String, String> {
        let variable = match name {
            "workspaceFolder" | "workspaceRoot" | "cwd" | "CLAUDE_PROJECT_DIR" => {
                return Ok(self.project.to_string_lossy().into());
            }
            "workspaceFolderBasename" => {
                return Ok(self.project.file_name().unwrap_or_default().to_string_lossy().into());
            }
            "pathSeparator" | "/" => return Ok("/".into()),
            "userHome" => "HOME".into(),
            // VS Code would ask for it.
            _ if let Some(id) = name.strip_prefix("input:") => id.to_uppercase().replace(['-', '.'], "_"),
            _ => name.strip_prefix("env:").unwrap_or(name).to_owned(),
        };
        let value = (self.env)(&variable).ok_or_else(|| format!("the variable {variable:?} is not set"))?;
        filled.push((variable, value.clone()));
        Ok(value)
    }
}

/// A default may hold a variable of its own.
fn split_at_closing(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

/// Gemini writes `$NAME`. Only as a value's last word does that count, since a password may hold a `$`.
pub(super) fn with_braces(value: Value) -> Value {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    match value.as_str().and_then(|text| text.rsplit_once('$')) {
        Some((before, name)) if (before.is_empty() || before.ends_with(' ')) && is_name(name) => {
            format!("{before}${{{name}}}").into()
        }
        _ => value,
    }
}

/// The variables of an `envFile`. An error names a line by its number.
pub fn parse_env_file(text: &str) -> Result<Vec<(String, String)>, String> {
    let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n");
    let mut variables = Vec::new();
    let mut rest = text.trim_start();
    while let Some(line) = rest.lines().next() {
        let number = text[..text.len() - rest.len()].matches('\n').count() + 1;
        let malformed = || format!("line {number} is not NAME=VALUE");
        if !line.starts_with('#') {
            let (name, _) = line.split_once('=').ok_or_else(malformed)?;
            let (value, after) = env_value(&rest[name.len() + 1..]).ok_or_else(malformed)?;
            variables.push((name.trim_start_matches("export ").trim().to_owned(), value));
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
    }
    Ok(variables)
}

/// The value that starts `text`, and what follows it. One in quotes may span lines.
fn env_value(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start_matches([' ', '\t']);
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.split_once('\'').map(|(value, after)| (value.to_owned(), after));
    }
    if let Some(quoted) = text.strip_prefix('"') {
        let (end, _) = quoted.match_indices('"').find(|(at, _)| !quoted[..*at].ends_with('\\'))?;
        return Some((quoted[..end].replace("\\n", "\n").replace("\\\"", "\""), &quoted[end..]));
    }
    let line = text.lines().next().unwrap_or_default();
    Some((line.split(" #").next().unwrap_or_default().trim().to_owned(), text))
}
