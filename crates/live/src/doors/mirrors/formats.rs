//! Each function takes a package manager's settings, and gives those that name mirrors, in the same format.

use std::{collections::BTreeMap, env};

use serde_json::{Value, json};

use super::Mirrors;

pub(super) fn npm(mirrors: &mut Mirrors, text: &str, known: &[&str]) -> String {
    let mut kept = String::new();
    for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let key = key.trim();
        let value = value.split_whitespace().next().unwrap_or_default().trim_matches(['"', '\'']);
        let variable = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let value = if key == "registry" || key.starts_with('@') && key.ends_with(":registry") {
            mirrors.address(&variable.and_then(|name| env::var(name).ok()).unwrap_or(value.to_owned()))
        } else {
            let is_token = key.starts_with("//") && key.ends_with(":_authToken");
            variable.filter(|name| is_token && known.contains(name)).map(|_| value.to_owned())
        };
        kept.extend(value.map(|value| format!("{key}={value}\n")));
    }
    kept
}

/// A later value replaces an earlier one.
pub(super) fn pip(mirrors: &mut Mirrors, text: &str) -> String {
    let mut sections = BTreeMap::<&str, BTreeMap<String, String>>::new();
    let mut section = "";
    let mut last: Option<(String, usize)> = None;
    for line in
        text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']))
    {
        let indent = line.len() - line.trim_start().len();
        if let Some((key, _)) = last.as_ref().filter(|(_, own)| indent > *own) {
            sections.entry(section).or_default().entry(key.clone()).or_default().push_str(line);
        } else if let Some((name, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = name;
            last = None;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().to_lowercase().replace('_', "-");
            sections.entry(section).or_default().insert(key.clone(), value.to_owned());
            last = Some((key, indent));
        }
    }
    let mut kept = String::new();
    for section in ["global", "install"] {
        let lines = sections.remove(section).into_iter().flatten().filter_map(|(key, value)| {
            let value = match key.as_str() {
                "index-url" | "extra-index-url" => mirrors.addresses(&value),
                "trusted-host" => value.trim().to_owned(),
                _ => return None,
            };
            (!value.is_empty()).then(|| format!("{key} = {value}\n"))
        });
        let lines = String::from_iter(lines);
        kept.extend((!lines.is_empty()).then(|| format!("[{section}]\n{lines}")));
    }
    kept
}

pub(super) fn uv(mirrors: &mut Mirrors, text: &str) -> String {
    let settings = parse_toml(text);
    let mut address = |value: &Value| mirrors.address(value.as_str()?).map(Value::from);
    let mut kept = String::new();
    for (prefix, table) in [("", &settings), ("pip.", &settings["pip"])] {
        kept.extend(address(&table["index-url"]).map(|url| format!("{prefix}index-url = {url}\n")));
        let extra = Vec::from_iter(items(&table["extra-index-url"]).filter_map(&mut address));
        kept.extend((!extra.is_empty()).then(|| format!("{prefix}extra-index-url = {}\n", json!(extra))));
    }
    for index in items(&settings["index"]) {
        let Some(url) = address(&index["url"]) else { continue };
        kept += &format!("[[index]]\nurl = {url}\n");
        let keys = ["name", "default", "explicit", "format"].into_iter().filter(|key| !index[key].is_null());
        kept.extend(keys.map(|key| format!("{key} = {}\n", index[key])));
    }
    kept
}

pub(super) fn cargo(mirrors: &mut Mirrors, text: &str) -> String {
    let settings = parse_toml(text);
    let entries = |table: &str| settings[table].as_object().into_iter().flatten();
    let mut kept = String::new();
    let mut names = Vec::new();
    for (table, key) in [("source", "registry"), ("registries", "index")] {
        for (name, entry) in entries(table) {
            let index = entry[key].as_str().unwrap_or_default();
            let (kind, url) = index.strip_prefix("sparse+").map_or(("", index), |url| ("sparse+", url));
            let Some(url) = mirrors.address(url) else { continue };
            kept += &format!("{table}.{}.{key} = {}\n", json!(name), json!(format!("{kind}{url}")));
            names.push(json!(name));
        }
    }
    // A replacement by a directory of the user's would lead nowhere.
    for (name, source) in entries("source").filter(|(_, source)| names.contains(&source["replace-with"])) {
        kept += &format!("source.{}.replace-with = {}\n", json!(name), source["replace-with"]);
    }
    kept
}

pub(super) fn maven(mirrors: &mut Mirrors, text: &str) -> String {
    let text =
        String::from_iter(format!("-->{text}").split("<!--").filter_map(|it| Some(it.split_once("-->")?.1)));
    let kept = text.split("<mirror>").skip(1).filter_map(|rest| {
        let (mirror, _) = rest.split_once("</mirror>")?;
        let field = |name| Some(mirror.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
        let (id, of) = (field("id")?, field("mirrorOf")?);
        let url = mirrors.address(field("url").filter(|_| field("blocked") != Some("true"))?)?;
        Some(format!("<mirror><id>{id}</id><mirrorOf>{of}</mirrorOf><url>{url}</url></mirror>\n"))
    });
    match String::from_iter(kept) {
        none if none.is_empty() => none,
        kept => format!("<settings><mirrors>\n{kept}</mirrors></settings>\n"),
    }
}

/// A file that its own tool would refuse names no mirror.
fn parse_toml(text: &str) -> Value {
    toml::from_str::<serde_json::Map<_, _>>(text).map(Value::Object).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
