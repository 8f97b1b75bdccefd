//! What a grader gets of the network: enough to check the writer's sources, and never more than the writer has.
//!
//! The work can tell the grader what to fetch or run, and nobody checks the grader's calls. So it gets the network
//! through a tool only if nobody checks the writer's calls of that tool either.

use reinsman_protocol::{Access, Agent, Builtin, BuiltinConfig, HookEvent, Online, Tool, UrlFilter};

/// Gives `grader` the web tools of `writer` and its team, and says what is to have their network.
pub(super) fn share(writer: &Agent, grader: &mut Agent) -> Online {
    // A coordinator's rules bind its members too.
    let free_user = |tool: Builtin| {
        let mut team = writer.with_team().filter(|_| !has_rule_on(writer, tool));
        team.find(|agent| is_always_allowed(agent, tool) && !has_rule_on(agent, tool))
    };
    let web_tools = Builtin::ALL.into_iter().filter(|tool| !tool.runs_in_sandbox());
    let shared = Vec::from_iter(web_tools.filter_map(|tool| Some(config_like(free_user(tool)?, tool))));
    for tool in &mut grader.tools {
        if let Tool::Builtin(toolset) = tool {
            toolset.configs.extend(shared.iter().cloned());
        }
    }
    match free_user(Builtin::Bash) {
        Some(_) => Online::Everything,
        None if shared.is_empty() => Online::Nothing,
        None => Online::WebTools,
    }
}

fn is_always_allowed(agent: &Agent, tool: Builtin) -> bool {
    agent.toolset().is_some_and(|toolset| toolset.access(tool) == Access::default())
        && agent.harness.preset.is_none_or(|preset| preset.allows(tool))
}

fn has_rule_on(agent: &Agent, tool: Builtin) -> bool {
    let harness = &agent.harness;
    !harness.interventions.is_empty()
        || harness.hooks.iter().any(|hook| hook.event == HookEvent::PreToolUse)
        || harness.guardrails.blocked_tools.iter().any(|blocked| blocked == tool.name())
        || harness.guardrails.secrets
        || (harness.guardrails.dangerous_bash && tool == Builtin::Bash)
}

fn config_like(writer: &Agent, name: Builtin) -> BuiltinConfig {
    let mut web = writer.web_options(name).cloned().unwrap_or_default();
    // The grader's first message quotes the writer, whose own URLs must not count as the user's.
    if let Some(sources) = &mut web.url_sources {
        sources.user_input = Some(UrlFilter::None);
    }
    BuiltinConfig { name, access: Access::default(), web }
}
