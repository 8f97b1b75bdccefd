//! A task in the format of Harbor: an instruction, an image, and tests that run in the agent's own container.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde::Deserialize;
use toml::{Table, Value};

use super::read_text;

pub(super) const INSTRUCTION: &str = "instruction.md";

/// What only Harbor itself can run, as the key that asks for it. A false, zero or empty value does not ask.
const REFUSED_KEYS: [(&str, &str); 11] = [
    ("steps", "several steps"),
    ("environment.gpus", "a GPU"),
    ("environment.tpu", "a TPU"),
    ("environment.mcp_servers", "MCP servers"),
    ("environment.skills_dir", "skills"),
    ("environment.healthcheck", "a health check"),
    ("environment.allowed_hosts", "a list of allowed hosts"),
    ("agent.network_mode", "a network of the agent's own"),
    ("verifier.network_mode", "a network of the tests' own"),
    ("verifier.environment", "a separate container for its tests"),
    ("verifier.collect", "commands that collect artifacts"),
];

const REFUSED_VALUES: [(&str, &str, &str); 3] = [
    ("environment.os", "windows", "Windows"),
    ("environment.network_mode", "allowlist", "a list of allowed hosts"),
    ("verifier.environment_mode", "separate", "a separate container for its tests"),
];

const REFUSED_FILES: [(&str, &str); 3] = [
    ("environment/docker-compose.yaml", "Compose"),
    ("environment/docker-compose.yml", "Compose"),
    ("trajectory.json", "an earlier conversation"),
];

/// Its `task.toml`. As in Harbor, unknown keys are passed over.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct HarborTask {
    #[serde(skip)]
    pub instruction: String,
    pub agent: Phase,
    pub verifier: Phase,
    pub solution: Phase,
    pub environment: Environment,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Phase {
    pub timeout_sec: Option<Seconds>,
    user: Option<Value>,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Environment {
    pub docker_image: Option<String>,
    pub build_timeout_sec: Option<Seconds>,
    pub cpus: Option<f64>,
    pub memory_mb: Option<u64>,
    /// The older form, such as `2G`.
    memory: Option<String>,
    pub workdir: Option<String>,
    pub env: BTreeMap<String, String>,
    network_mode: Option<NetworkMode>,
    /// The older form.
    allow_internet: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NetworkMode {
    Public,
    NoNetwork,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let is_sane = seconds > 0.0 && seconds <= 1e7;
        is_sane
            .then(|| Self(Duration::from_secs_f64(seconds)))
            .ok_or("expected seconds above 0, up to ten million")
    }
}

impl HarborTask {
    /// `text` is the manifest of the task in `folder`.
    pub(super) fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        let invalid = |error: toml::de::Error| error.to_string().trim_end().to_owned();
        let table = Value::Table(toml::from_str::<Table>(text).map_err(invalid)?);
        let at = |key: &str| key.split('.').try_fold(&table, |table, name| table.get(name));
        let asks = |value: &Value| {
            !matches!(value, Value::Boolean(false) | Value::Integer(0))
                && value.as_array().is_none_or(|it| !it.is_empty())
        };
        let is = |key: &str, wanted: &str| {
            at(key).and_then(Value::as_str).is_some_and(|it| it.eq_ignore_ascii_case(wanted))
        };
        let by_key = REFUSED_KEYS.into_iter().filter(|(key, _)| at(key).is_some_and(asks));
        let by_value = REFUSED_VALUES
            .into_iter()
            .filter(|(key, value, _)| is(key, value))
            .map(|(key, _, need)| (key, need));
        let by_file = REFUSED_FILES.into_iter().filter(|(path, _)| folder.join(path).exists());
        if let Some((sign, need)) = by_key.chain(by_value).chain(by_file).next() {
            return Err(format!(
                "this Harbor task needs {need} (`{sign}`), which `reinsman eval` does not run"
            ));
        }
        let mut task: Self = toml::from_str(text).map_err(invalid)?;
        let instruction =
            read_text(&folder.join(INSTRUCTION)).map_err(|why| format!("{INSTRUCTION}: {why}"))?;
        task.instruction = without_canary(&instruction);
        if let Some(size) = task.environment.memory.take() {
            let megabytes =
                megabytes(&size).ok_or("`environment.memory` must be a size such as 2G or 512M")?;
            task.environment.memory_mb.get_or_insert(megabytes);
        }
        let fault = match () {
            () if task.instruction.trim().is_empty() => "instruction.md is empty",
            () if !folder.join("tests/test.sh").is_file() => "a Harbor task needs tests/test.sh",
            () if task.environment.docker_image.is_none()
                && !folder.join("environment/Dockerfile").is_file() =>
            {
                "a Harbor task needs `environment.docker_image` or environment/Dockerfile"
            }
            () => return Ok(task),
        };
        Err(fault.into())
    }

    pub(crate) fn wants_network(&self) -> bool {
        let Environment { network_mode, allow_internet, .. } = self.environment;
        network_mode.map(|mode| mode == NetworkMode::Public).or(allow_internet).unwrap_or(true)
    }
}

impl Phase {
    /// A name or a number.
    pub(crate) fn user(&self) -> Option<String> {
        self.user.as_ref().map(|user| user.as_str().map_or_else(|| user.to_string(), Into::into))
    }
}

/// Benchmarks mark their files with a comment, by which training data is filtered. No model is to see it.
fn without_canary(text: &str) -> String {
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary")
            && (line.starts_with('#') || line.starts_with("<!--") && line.ends_with("-->"))
    };
    Vec::from_iter(text.lines().skip_while(is_canary).skip_while(|line| line.trim().is_empty())).join("\n")
}

fn megabytes(size: &str) -> Option<u64> {
    let size = size.trim().to_uppercase();
    let units = [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)];
    let (number, unit) =
        units.into_iter().find_map(|(letter, unit)| Some((size.strip_suffix(letter)?, unit)))?;
    number.parse::<f64>().ok().map(|number| (number * unit) as u64).filter(|size| *size > 0)
}
