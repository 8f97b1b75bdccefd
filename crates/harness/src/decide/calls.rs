//! Runs the calls of one reply: reads together, and anything that changes state in order.

use reinsman_protocol::{Block, Event, StopReason, ToolOutput};

use super::Next;
use crate::{
    Task,
    part::At,
    parts::scripts,
    state::{CallStage, OpenCall, Target},
};

/// The most calls that run at once in one thread.
const MAX_AT_ONCE: usize = 16;

/// Calls of one kind may overlap, except changes.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Change,
    /// The harness's own tools, such as subagents.
    Own,
}

pub(super) fn advance(at: At<'_>) -> Next {
    let open = Vec::from_iter(at.thread.calls.iter().filter(|call| !call.is_done()));
    let denials = Vec::from_iter(open.iter().filter_map(|call| match &call.stage {
        CallStage::Denied { reason } => Some(call.result(ToolOutput::error(reason))),
        _ => None,
    }));
    if !denials.is_empty() {
        return at.log(denials);
    }
    if let Some(next) = at.ask_parts(|part| part.after_model(at)) {
        return next;
    }
    let mut event_ids =
        Vec::from_iter(open.iter().filter_map(|call| call.awaited(at.thread.id)).map(|awaited| awaited.call));
    let clients = open.iter().copied().filter(|call| call.is_run_by_client());
    let ready = Vec::from_iter(due(&open).chain(clients).filter(|call| call.is_waiting()));
    let (mut tasks, is_held) = match at.ask_parts(|part| part.before_step(at, &ready)) {
        Some(Next::Wait(tasks)) => (tasks, true),
        Some(next) => return next,
        None => (Vec::new(), false),
    };
    let mut is_busy = is_held;
    let mut pause = None;
    for call in due(&open).filter(|call| !(is_held && call.is_waiting())) {
        match run(at, call) {
            Next::Log(drafts) => return Next::Log(drafts),
            Next::Wait(more) => {
                tasks.extend(more);
                is_busy = true;
            }
            Next::Stop(StopReason::RequiresAction { event_ids: more }) => event_ids.extend(more),
            Next::Stop(reason) => pause = Some(reason),
        }
    }
    match pause {
        _ if is_busy => Next::Wait(tasks),
        Some(reason) if event_ids.is_empty() => Next::Stop(reason),
        _ => Next::Stop(StopReason::RequiresAction { event_ids }),
    }
}

/// The calls whose turn it is. A client's and an outside harness's own are not in line: they run them themselves.
/// A script's calls form a second line, while the script stands at the head of the first.
fn due<'a>(open: &[&'a OpenCall]) -> impl Iterator<Item = &'a OpenCall> {
    let is_in_line = |call: &&OpenCall| !call.is_run_by_client() && !matches!(call.target, Target::Outside);
    let line =
        |by_script| open.iter().copied().filter(is_in_line).filter(move |it| it.is_by_script() == by_script);
    head(line(false)).chain(head(line(true)))
}

fn head<'a>(line: impl Iterator<Item = &'a OpenCall>) -> impl Iterator<Item = &'a OpenCall> {
    let mut line = line.peekable();
    let first = line.peek().map(|call| kind(call));
    let width = if first == Some(Kind::Change) { 1 } else { MAX_AT_ONCE };
    let together = line.take_while(move |call| Some(kind(call)) == first).take(width);
    together.filter(|call| !matches!(call.stage, CallStage::AwaitingApproval))
}

fn kind(call: &OpenCall) -> Kind {
    match call.target {
        Target::Sandbox(tool) | Target::Web(tool) if !tool.changes_files() => Kind::Read,
        Target::Sandbox(_) | Target::Web(_) | Target::Mcp { .. } | Target::Client | Target::Outside => {
            Kind::Change
        }
        Target::Part if call.tool.name == scripts::TOOL => Kind::Change,
        Target::Part => Kind::Own,
    }
}

fn run(at: At<'_>, call: &OpenCall) -> Next {
    let fail = |message: &str| at.log([call.result(ToolOutput::error(message))]);
    let start = |hand| at.log([Event::ToolStarted { call: call.id, hand }]);
    match (&call.target, &call.stage) {
        (Target::Part, _) => at
            .ask_parts(|part| part.run_tool(at, call))
            .unwrap_or_else(|| fail("harness: this tool is switched off.")),
        // Nothing tells an MCP server that it has seen a call before, so none is sent twice.
        (Target::Mcp { .. }, CallStage::Running { orphaned: true, .. }) => fail(
            "harness: the runtime restarted during this call, which may or may not have taken effect. Check before \
             repeating it.",
        ),
        (_, CallStage::Running { .. }) => Next::Wait(vec![Task::Call(call.id)]),
        _ if call.changes_files(&at.thread.agent) && at.state.snapshot_due().is_some() => {
            Next::Wait(Vec::new())
        }
        (Target::Sandbox(_), _) => match at.state.sandboxes.hands.get(call.sandbox()) {
            None => Next::Wait(vec![Task::Provision { name: call.sandbox().to_owned() }]),
            Some(&hand) => start(Some(hand)),
        },
        _ => start(None),
    }
}

/// A call's output as it is logged: after the parts have seen it, and with their guidance.
pub(crate) fn finished(at: At<'_>, call: &OpenCall, mut output: ToolOutput) -> ToolOutput {
    for part in at.thread.parts() {
        part.after_tool(at, call, &mut output);
    }
    output.content.extend(call.tool.advice().iter().map(|advice| Block::text(format!("\n[{advice}]"))));
    output
}
