//! Turns a model's reply into events, once each of its calls has a verdict.

use reinsman_protocol::{
    Block, Call, CallDetail, Evaluation, Event, EventId, Finish, HookEvent, Judgement, Object, Permission,
    Policy, Reply, ReplyDetail, ReplyPart, ScriptCall, ToolUse,
};

use super::{Draft, Next};
use crate::{
    Ruling, Task,
    arguments::{self, Unknown},
    extras,
    outside::tools as outside_harnesses,
    part::{At, Proposal},
    parts::{advisor, lazy_tools, team, workflows},
    state::Target,
    text::abridged,
    toolbox::Offer,
};

/// The most calls of one reply that are run.
const MAX_CALLS: usize = 128;

pub(super) fn record(at: At<'_>, request: EventId, reply: &Reply) -> Next {
    let mut drafts = Vec::new();
    let mut pending = Vec::new();
    let mut passed = Vec::new();
    for (index, part) in reply.parts.iter().enumerate() {
        let id = request.part(index);
        let event = match part {
            ReplyPart::Text(text) if !text.trim().is_empty() => {
                Event::AgentMessage { content: vec![Block::text(text)] }
            }
            ReplyPart::Thinking(thinking) => Event::AgentThinking { raw: thinking.clone() },
            ReplyPart::Call(made) => {
                let dispatched = lazy_tools::dispatched(at, made);
                let call = dispatched.as_ref().unwrap_or(made);
                let mut event = match announce(at, id, call, reply.finish, &passed) {
                    Ok(event) => event,
                    Err(task) => {
                        pending.push(task);
                        continue;
                    }
                };
                let tool = event.as_tool_use_mut().expect("a call is announced as a tool's use");
                tool.raw.called_through = dispatched.is_some().then(|| made.name.clone());
                if tool.evaluated_permission != Permission::Deny {
                    passed.push(tool.judged_name().to_owned());
                }
                event
            }
            _ => continue,
        };
        drafts.push(Draft { id: Some(id), ..at.draft(event) });
    }
    if !pending.is_empty() {
        return Next::Wait(pending);
    }
    let Reply { finish, usage, cost, speed, .. } = *reply;
    drafts.push(at.draft(Event::ModelRequestEnd {
        model_request_start_id: request,
        is_error: false,
        model_usage: usage,
        raw: ReplyDetail {
            cost,
            finish: Some(finish),
            failure: None,
            speed,
            provider_id: reply.provider_id.clone(),
            seal: reply.seal.clone(),
            dropped_reasoning: reply.dropped_reasoning.clone(),
        },
    }));
    Next::Log(drafts)
}

/// The event that announces a call, or the task that its verdict waits for.
pub(crate) fn announce(
    at: At<'_>,
    id: EventId,
    call: &Call,
    finish: Finish,
    earlier: &[String],
) -> Result<Event, Task> {
    let mut tool = unjudged(call);
    // A refused call is announced as a built-in one, since a client would run a custom one.
    let refused = |mut tool: ToolUse, why| {
        tool.raw.reason = Some(why);
        Ok(Event::AgentToolUse(tool))
    };
    if let Some(why) = flaw(call, finish, earlier.len()) {
        return refused(tool, why);
    }
    if let Some(offer) = &outside_harnesses::offered(at, &call.name) {
        let name = outside_harnesses::our_name(&call.name);
        let input = &outside_harnesses::our_input(at, &call.name, &call.input);
        tool.raw.by_outside_harness = true;
        rename(&mut tool, name);
        judge(at, &Proposal { id, name, input, offer, earlier }, &mut tool)?;
        return Ok(Event::AgentToolUse(tool));
    }
    let Some(offer) = at.toolbox().find(&call.name) else {
        return refused(tool, unknown_tool(at, &call.name));
    };
    rename(&mut tool, &offer.name);
    if let Err(why) = read_arguments(at, call, &offer.target, &mut tool) {
        return refused(tool, why);
    }
    if offer.target == Target::Part {
        team::resolve_alias(at, &mut tool);
    }
    let (name, input) = (&tool.judged_name().to_owned(), &tool.input.clone());
    judge(at, &Proposal { id, name, input, offer, earlier }, &mut tool)?;
    Ok(match &offer.target {
        Target::Mcp { server } => {
            Event::AgentMcpToolUse(ToolUse { mcp_server_name: Some(server.clone()), ..tool })
        }
        Target::Client => Event::AgentCustomToolUse(tool),
        Target::Part if workflows::is_own(&tool.name) => hidden_unless_asked(at, tool),
        Target::Part if is_hidden(&tool.name) && tool.evaluated_permission != Permission::Ask => {
            Event::ToolCalled(tool)
        }
        Target::Sandbox(_) if at.state.session.self_hosted.is_some() => {
            tool.raw.by_worker = true;
            Event::AgentToolUse(tool)
        }
        Target::Sandbox(_) | Target::Web(_) | Target::Part | Target::Outside => Event::AgentToolUse(tool),
    })
}

/// The same for a call that the harness makes for a program, to a tool of its own that the thread need not have.
pub(crate) fn announce_own(
    at: At<'_>,
    id: EventId,
    name: &str,
    input: &Object,
    made: ScriptCall,
) -> Result<Event, Task> {
    let mut tool = unjudged(&Call::new("", name, input.clone()));
    tool.raw.script = Some(made);
    let offer = &Offer { name: name.into(), target: Target::Part, policy: Policy::AlwaysAllow };
    judge(at, &Proposal { id, name, input, offer, earlier: &[] }, &mut tool)?;
    Ok(hidden_unless_asked(at, tool))
}

/// A client must see a call that it may have to approve, which a hook decides only later.
fn hidden_unless_asked(at: At<'_>, tool: ToolUse) -> Event {
    let has_hook = at.config().hooks.iter().any(|hook| hook.event == HookEvent::PreToolUse);
    match has_hook || tool.evaluated_permission == Permission::Ask {
        true => Event::AgentToolUse(tool),
        false => Event::ToolCalled(tool),
    }
}

fn unjudged(call: &Call) -> ToolUse {
    ToolUse {
        name: call.name.clone(),
        mcp_server_name: None,
        input: call.input.clone(),
        evaluated_permission: Permission::Deny,
        evaluation: None,
        raw: CallDetail {
            provider_id: call.id.clone(),
            malformed: call.malformed.clone(),
            seal: call.seal.clone(),
            ..CallDetail::default()
        },
    }
}

/// The API shows what these tools do, and not the calls to them.
fn is_hidden(tool: &str) -> bool {
    team::is_own(tool) || tool == advisor::TOOL
}

/// The log has a tool's own name, and notes what the model called it.
fn rename(tool: &mut ToolUse, name: &str) {
    if name != tool.name {
        tool.raw.called_as = Some(std::mem::replace(&mut tool.name, name.to_owned()));
    }
}

/// Rules, clients and the tool all get the same input. Only the model is shown what it wrote.
fn read_arguments(at: At<'_>, call: &Call, target: &Target, tool: &mut ToolUse) -> Result<(), String> {
    if matches!(target, Target::Sandbox(_)) {
        tool.raw.extra = extras::chosen(&at.state.session, &call.input)?;
    }
    let unknown = match target {
        Target::Sandbox(_) | Target::Web(_) | Target::Part => Unknown::Refuse,
        Target::Mcp { .. } | Target::Client | Target::Outside => Unknown::PassOn,
    };
    let Some(spec) = at.toolbox().spec(&call.name) else { return Ok(()) };
    let input = arguments::conformed(&spec.input_schema, &call.input, unknown)
        .map_err(|why| format!("harness: this call was not run, because {why}."))?;
    if input != tool.input {
        tool.raw.written_input = Some(std::mem::replace(&mut tool.input, input));
    }
    Ok(())
}

fn flaw(call: &Call, finish: Finish, earlier: usize) -> Option<String> {
    let why = match (&call.malformed, finish) {
        (Some(_), finish) if finish.is_cut_off() => {
            format!("the reply {} in the middle of it. Do it in smaller pieces", finish.cut_off_cause())
        }
        (Some(raw), _) => format!("its arguments are not a JSON object: {}", abridged(raw, 400)),
        (None, Finish::Refusal) => "the reply ended in a refusal".into(),
        _ if earlier >= MAX_CALLS => format!("a reply may make at most {MAX_CALLS} calls"),
        _ => return None,
    };
    Some(format!("harness: this call was not run, because {why}."))
}

fn unknown_tool(at: At<'_>, name: &str) -> String {
    if at.config().kind.is_program() {
        return format!("harness: there is no tool `{}`, or it is switched off.", abridged(name, 200));
    }
    let known = Vec::from_iter(at.toolbox().specs.iter().map(|spec| spec.name.as_str()));
    format!(
        "harness: there is no tool `{}`. The tools are: {}.",
        abridged(name, 200),
        abridged(&known.join(", "), 2000)
    )
}

/// Asks the parts in order: a denial ends the chain, and guidance adds up.
fn judge(at: At<'_>, call: &Proposal<'_>, tool: &mut ToolUse) -> Result<(), Task> {
    let mut permission =
        if call.offer.policy == Policy::AlwaysAsk { Permission::Ask } else { Permission::Allow };
    'parts: for part in at.thread.parts() {
        for ruling in part.before_tool(at, call)? {
            match ruling {
                Ruling::Allow => {}
                Ruling::Guide(advice) => tool.raw.guidance.push(advice),
                Ruling::Ask(reason) => (permission, tool.raw.reason) = (Permission::Ask, Some(reason)),
                Ruling::Deny(reason) => {
                    (permission, tool.raw.reason) = (Permission::Deny, Some(reason));
                    break 'parts;
                }
            }
        }
    }
    tool.evaluated_permission = permission;
    let auto = |evaluated_permission| Some(Evaluation::Auto { evaluated_permission });
    tool.evaluation = match (call.offer.policy, permission) {
        (Policy::Auto, Permission::Allow) => auto(Judgement::Allow),
        (Policy::Auto, Permission::Ask) => auto(Judgement::Ask { reason_code: "indeterminate".into() }),
        (Policy::Auto, Permission::Deny) => auto(Judgement::Deny { reason_code: "high_risk".into() }),
        (_, Permission::Allow) => Some(Evaluation::AlwaysAllow),
        (_, Permission::Ask) => Some(Evaluation::AlwaysAsk),
        (_, Permission::Deny) => None,
    };
    Ok(())
}
