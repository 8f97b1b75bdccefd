//! The variables, directories and ports that a document opens to a sandbox.

use std::{
    collections::BTreeMap,
    env, fmt,
    num::NonZeroU16,
    path::{Path, PathBuf},
};

use reinsman_live::{AddedDirectory, Mirrors, Owner, Port};
use reinsman_sandbox::real_path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Document;
use crate::{Error, Result, machine::config_dir};

/// The hand sets these, in either case.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// The sandbox has its own of each.
const OWN_DIRECTORIES: [&str; 6] = ["/etc", "/run", "/tmp", "/usr", "/var", "/var/tmp"];
const KERNEL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];

/// `PORT`, or `"HOSTPORT:PORT"`.
#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a port, or a text such as \"8080:3000\"")]
pub(crate) enum Publish {
    Port(u16),
    Text(String),
}

impl fmt::Display for Publish {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => port.fmt(to),
            Self::Text(text) => text.fmt(to),
        }
    }
}

impl Document {
    /// Adds the variables, the directories and the user's mirrors, for a session that works in `workdir`.
    pub(crate) fn open_doors(&self, owner: &mut Owner, workdir: &Path, data_dir: &Path) -> Result<()> {
        if owner.sandbox.is_some() {
            let given =
                [("env", self.env.len()), ("add_dirs", self.add_dirs.len()), ("publish", self.publish.len())];
            let refusal =
                |(key, _)| Error::invalid(format!("{key}: it does not apply to a sandbox of your own"));
            return given.into_iter().find(|(_, count)| *count > 0).map(refusal).map_or(Ok(()), Err);
        }
        let secrets =
            Vec::from_iter(self.secrets.iter().filter_map(|secret| Some(secret.split_once('@')?.0)));
        let variables = self.env.iter().map(|entry| variable(entry, &secrets));
        owner.doors.variables = variables.collect::<Result<_>>()?;
        owner.doors.directories = directories(&self.add_dirs, workdir, data_dir)?;
        let known = owner.doors.variables.keys().map(String::as_str).chain(secrets);
        owner.doors.mirrors = Mirrors::of_user(&Vec::from_iter(known));
        if self.allow_registries {
            owner.allowed_hosts.extend(owner.doors.mirrors.hosts.iter().cloned());
        }
        Ok(())
    }

    pub(crate) fn ports(&self) -> Result<Vec<Port>> {
        let mut ports = Vec::new();
        for text in self.publish.iter().map(Publish::to_string) {
            let number = |text: &str| text.parse().ok().map(NonZeroU16::get);
            let (outside, inside) = text.split_once(':').unwrap_or((&text, &text));
            let (outside, inside) = number(outside).zip(number(inside)).ok_or_else(|| {
                Error::invalid(format!(
                    "cannot publish {text:?}: expected PORT or HOSTPORT:PORT, each from 1 to 65535. A port is \
                     published on this machine's loopback only"
                ))
            })?;
            ports.push(Port { inside, outside });
        }
        ports.sort();
        ports.dedup();
        Ok(ports)
    }
}

/// No error repeats a value.
fn variable(entry: &str, secrets: &[&str]) -> Result<(String, String)> {
    let (name, value) = entry.split_once('=').map_or((entry, None), |(name, value)| (name, Some(value)));
    let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_legal || name.bytes().next().is_none_or(|first| first.is_ascii_digit()) {
        return Err(Error::invalid(
            "a variable is NAME or NAME=VALUE, where NAME has letters, digits and `_`",
        ));
    }
    let fault = match value.map_or_else(|| env::var(name), |value| Ok(value.to_owned())) {
        _ if secrets.contains(&name) => "is a secret too, which the agent must not see",
        _ if PROXY_VARIABLES.contains(&name.to_lowercase().as_str()) => {
            "leads to reinsman's proxy in a sandbox. Set it for reinsman itself, which then uses it"
        }
        Err(env::VarError::NotPresent) => "is not set in the environment",
        Ok(value) if !value.contains('\0') => return Ok((name.to_owned(), value)),
        Ok(_) | Err(env::VarError::NotUnicode(_)) => "is not text",
    };
    Err(Error::invalid(format!("the variable {name} {fault}")))
}

/// The path of an entry of `add_dirs`, and whether it is writable.
pub(super) fn directory_entry(entry: &str) -> (&str, bool) {
    match entry.rsplit_once(':') {
        Some((path, mode @ ("rw" | "ro"))) => (path, mode == "rw"),
        _ => (entry, false),
    }
}

fn directories(entries: &[String], workdir: &Path, data_dir: &Path) -> Result<Vec<AddedDirectory>> {
    let refusal = |path: &Path, why: &dyn fmt::Display| Error::invalid(format!("cannot add {path:?}: {why}"));
    let mut all = BTreeMap::new();
    let mut named = Vec::new();
    for (path, is_writable) in entries.iter().map(|entry| directory_entry(entry)) {
        let in_home = || Some(env::home_dir()?.join(Path::new(path).strip_prefix("~").ok()?));
        let given = std::path::absolute(in_home().unwrap_or(path.into()))
            .map_err(|why| refusal(path.as_ref(), &why))?;
        // The final dot makes a file an error.
        let real = given.join(".").canonicalize().map_err(|why| refusal(path.as_ref(), &why))?;
        all.insert(real, is_writable);
        named.push(given);
    }
    let writable = || all.iter().filter(|(_, is_writable)| **is_writable).map(|(path, _)| &**path);
    for given in &named {
        let links = given.ancestors().filter(|step| step.is_symlink());
        let mut holders = links.filter_map(|link| link.parent()?.canonicalize().ok());
        if holders.any(|holder| writable().chain([workdir]).any(|dir| holder.starts_with(dir))) {
            return Err(refusal(
                given,
                &"it leads through a link that the agent can change. Name its real path",
            ));
        }
    }
    let added = all.iter().map(|(path, &is_writable)| {
        let mut others = writable().filter(|other| other != path);
        let fault = match path.to_str() {
            _ if others.any(|other| path.starts_with(other)) => "it lies in another that is writable",
            None => "its name is not UTF-8",
            Some(text) => match fault_of(path, is_writable, workdir, data_dir) {
                None => return Ok(AddedDirectory { path: text.to_owned(), is_writable }),
                Some(fault) => fault,
            },
        };
        Err(refusal(path, &fault))
    });
    added.collect()
}

fn fault_of(path: &Path, is_writable: bool, workdir: &Path, data_dir: &Path) -> Option<&'static str> {
    let overlaps = |other: PathBuf| other.starts_with(path) || path.starts_with(other);
    let faults = [
        (
            env::home_dir().is_some_and(|home| real_path(&home).starts_with(path)),
            "that would expose your home directory",
        ),
        (overlaps(real_path(data_dir)), "that would expose reinsman's data directory"),
        (config_dir().is_some_and(|dir| overlaps(real_path(&dir))), "that would expose reinsman's settings"),
        (path.starts_with(workdir), "the sandbox has it already, in the working directory"),
        (
            is_writable && workdir.starts_with(path),
            "it holds the working directory. To change all of it, work there",
        ),
        (is_writable && path.iter().any(|name| name == ".git"), "git runs programs that are named there"),
        (
            OWN_DIRECTORIES.iter().any(|own| path == Path::new(own))
                || KERNEL_DIRECTORIES.iter().any(|own| path.starts_with(own)),
            "the sandbox has one of its own",
        ),
    ];
    faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
}
