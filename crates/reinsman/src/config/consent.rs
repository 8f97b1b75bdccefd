//! What one configuration allows beyond another. Asking for less needs no one's consent.

use std::collections::HashSet;

use reinsman_model::provider_of;
use reinsman_protocol::{Axis, GuardrailAction, Guardrails, HarnessConfig, Limits};
use serde_json::json;

use super::{Document, doors::directory_entry};

pub(super) fn grants(trusted: &Document, wanted: &Document) -> Vec<String> {
    let mut grants = Vec::new();
    grants.extend(added(&trusted.allowed_hosts, &wanted.allowed_hosts).map(|host| format!("reach {host}")));
    if wanted.allow_registries && !trusted.allow_registries {
        grants.push("reach the package registries".into());
    }
    let ports = wanted.publish.iter().filter(|port| !trusted.publish.contains(port));
    grants.extend(ports.map(|port| format!("publish the port {port}")));
    grants.extend(added(&trusted.env, &wanted.env).map(|entry| match entry.contains('=') {
        true => format!("set the variable {entry}"),
        false => format!("show the agent your variable {entry}"),
    }));
    grants.extend(added(&trusted.add_dirs, &wanted.add_dirs).map(|entry| match directory_entry(entry) {
        (path, true) => format!("read and change the directory {path}"),
        (path, false) => format!("read the directory {path}"),
    }));
    grants.extend(added(&trusted.secrets, &wanted.secrets).map(|secret| format!("pass the secret {secret}")));
    let servers = wanted.mcp_servers.iter().filter(|(name, it)| trusted.mcp_servers.get(*name) != Some(it));
    grants.extend(servers.map(|(name, server)| format!("use the MCP server {name}: {}", json!(server))));
    let known = models(trusted);
    let named = models(wanted);
    let local = added(&known, &named).filter(|model| model.starts_with("local/"));
    grants.extend(local.map(|model| format!("download and start the model {model}")));
    let providers = Vec::from_iter(known.iter().filter_map(|model| provider_of(model)));
    let is_other = |provider| provider != "local" && !providers.contains(&provider);
    let elsewhere = named.iter().filter(|model| provider_of(model).is_some_and(is_other));
    grants
        .extend(elsewhere.map(|model| format!("send your work to another provider, with the model {model}")));
    let usual = json!(trusted.machine);
    let machine = json!(wanted.machine);
    let changed = machine.as_object().into_iter().flatten().filter(|(key, value)| usual[key] != **value);
    grants.extend(changed.map(|(key, value)| format!("set machine.{key} to {value}")));
    let (own, asked) = (&trusted.harness.hooks, &wanted.harness.hooks);
    let new = asked.iter().filter(|hook| !own.contains(hook));
    grants.extend(new.map(|hook| format!("run the {} hook {}", hook.event, json!(hook.command))));
    let gone = own.iter().filter(|hook| !asked.contains(hook));
    grants.extend(gone.map(|hook| format!("remove your {} hook {}", hook.event, json!(hook.command))));
    let harness = json!(wanted.harness);
    let loosened = loosened(&trusted.harness, &wanted.harness);
    grants.extend(loosened.map(|key| format!("change your harness.{key} to {}", harness[key])));
    grants
}

fn added<'a>(trusted: &'a [String], wanted: &'a [String]) -> impl Iterator<Item = &'a String> {
    let trusted = HashSet::<&String>::from_iter(trusted);
    wanted.iter().filter(move |item| !trusted.contains(item))
}

fn models(document: &Document) -> Vec<String> {
    let harness = &document.harness;
    let named = document.model.iter().chain(harness.other_models().map(|(_, model)| model));
    let is_open = harness.subagents.as_ref().is_some_and(|subagents| subagents.model == Axis::Open);
    let any = is_open.then(|| "local/ANY, which the agent may name for a subagent".into());
    named.cloned().chain(any).collect()
}

/// The keys whose rules no longer hold.
fn loosened(trusted: &HarnessConfig, wanted: &HarnessConfig) -> impl Iterator<Item = &'static str> {
    let holds = [
        ("kind", trusted.kind == wanted.kind),
        ("command", wanted.command.is_none() || trusted.command == wanted.command),
        ("env", wanted.env.is_empty() || trusted.env == wanted.env),
        ("limits", keeps_limits(&trusted.limits, &wanted.limits)),
        ("guardrails", keeps_guardrails(&trusted.guardrails, &wanted.guardrails)),
        ("interventions", trusted.interventions.iter().all(|rule| wanted.interventions.contains(rule))),
        // It is the judge of those rules.
        (
            "companion_model",
            trusted.interventions.is_empty() || trusted.companion_model == wanted.companion_model,
        ),
        ("snapshots", wanted.snapshots || !trusted.snapshots),
        ("workflows", trusted.workflows || !wanted.workflows),
        ("preset", trusted.preset.is_none() || trusted.preset == wanted.preset),
        (
            "subagents",
            wanted.kind.is_outside()
                || [&HarnessConfig::whole().subagents, &wanted.subagents].contains(&&trusted.subagents),
        ),
    ];
    holds.into_iter().filter(|(_, holds)| !holds).map(|(key, _)| key)
}

fn keeps_limits(trusted: &Limits, wanted: &Limits) -> bool {
    fn keeps<T: PartialOrd>(trusted: Option<T>, wanted: Option<T>) -> bool {
        trusted.is_none_or(|trusted| wanted.is_some_and(|wanted| wanted <= trusted))
    }
    keeps(trusted.turns, wanted.turns)
        && keeps(trusted.total_tokens, wanted.total_tokens)
        && keeps(trusted.output_tokens, wanted.output_tokens)
        && keeps(trusted.cost, wanted.cost)
}

fn keeps_guardrails(trusted: &Guardrails, wanted: &Guardrails) -> bool {
    *trusted == Guardrails::default()
        || (wanted.action == trusted.action || wanted.action == GuardrailAction::Block)
            && wanted.dangerous_bash >= trusted.dangerous_bash
            && wanted.secrets >= trusted.secrets
            && added(&wanted.blocked_tools, &trusted.blocked_tools).next().is_none()
            && (trusted.paths.is_none() || trusted.paths == wanted.paths)
}
