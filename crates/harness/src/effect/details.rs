//! From a task to all that is needed to perform it.

use reinsman_protocol::{EventId, McpServer, OutcomeDefinition, ScriptJob};

use super::{Effect, Grading, Task, WebRequest};
use crate::{
    OutsideMessage,
    decide::World,
    outside,
    part::At,
    parts::context,
    prompt,
    state::{CallStage, Target},
};

pub(crate) fn of(world: World<'_>, task: &Task) -> Effect {
    let at = |thread| At {
        world,
        thread: world.state.thread(thread).expect("a task names a thread of its session"),
    };
    match task.clone() {
        Task::Reply { thread, request } => Effect::Reply {
            thread,
            request,
            model: at(thread).model().to_owned(),
            prompt: outside::prompt::build(at(thread)).unwrap_or_else(|| prompt::build(at(thread))),
            is_shown: !world
                .inbox
                .outside
                .unanswered()
                .is_some_and(|it| matches!(it.message, OutsideMessage::Request(_))),
        },
        Task::Receive => {
            let last = &world.inbox.outside;
            let primary = at(world.state.primary().id);
            let outside = primary.thread.outside().expect("only an outside harness is listened to");
            Effect::Receive {
                turn: outside.turn.expect("it is listened to only while it has a turn"),
                opening: last.is_opening.then(|| Box::new(outside::opening::of(primary, outside))),
                answer: last.received.as_ref().map(|received| received.id).zip(last.answer.clone()),
            }
        }
        Task::Aside { thread, question } => {
            Effect::Aside { thread, question: *question, retry: at(thread).thread.agent.harness.retry }
        }
        Task::Call(call) => of_call(world, call),
        Task::Hook(id) => {
            let (thread, hook) = world.state.hook(id).expect("a task names a running hook");
            Effect::Hook { id, thread: thread.id, run: Box::new(hook.run.clone()) }
        }
        Task::Interrupt(call) => {
            Effect::Interrupt { call, hand: world.state.call(call).and_then(|(_, open)| open.hand()) }
        }
        Task::ListTools { server } => Effect::ListTools { server: mcp_server(world, &server) },
        Task::Provision { name } => Effect::Provision { name },
        Task::Settle => Effect::Settle,
        Task::Snapshot { covers, is_last } => Effect::Snapshot { covers, is_last },
        Task::Restore => {
            let (files, found) =
                world.state.files.to_restore.clone().expect("the task is asked for only then");
            Effect::Restore { files, found }
        }
        Task::Grade { evaluation } => {
            let open = world.state.outcomes.open.as_ref().expect("only an open outcome is graded");
            let OutcomeDefinition { description, rubric, .. } = open.definition.clone();
            let primary = at(world.state.primary().id);
            let answer = primary.thread.said.last_words();
            let model = primary.model().to_owned();
            let definition = open.defined_by;
            Effect::Grade(Grading {
                evaluation,
                definition,
                description,
                rubric: rubric.text().into(),
                answer,
                model,
            })
        }
        Task::Survey => Effect::Survey(world.inbox.survey.wanted(world.state)),
        Task::Retrieve { call, retrieval } => Effect::Retrieve { call, retrieval },
        Task::Remember { thread, notes } => Effect::Remember { thread, notes },
        Task::Script { script, .. } => Effect::Script(script_job(world, script)),
        Task::Sleep { until } => Effect::Sleep { until },
    }
}

fn script_job(world: World<'_>, id: EventId) -> ScriptJob {
    if let Some(run) = world.state.workflows.iter().find(|run| run.id.script() == id) {
        return run.script.job(id, run.next_answers());
    }
    let (thread, call) = world.state.call(id).expect("a task names an open script");
    let script = call.script.as_ref().expect("only a call with a program is run as one");
    script.job(id, thread.calls.iter().filter_map(|call| call.answer_to(id)).collect())
}

fn of_call(world: World<'_>, call: EventId) -> Effect {
    let (thread, open) = world.state.call(call).expect("a task names an open call");
    let input = open.tool.input.clone();
    match (&open.target, &open.stage) {
        (&Target::Sandbox(tool), &CallStage::Running { hand: Some(hand), .. }) => {
            let shown_bytes = context::shown_bytes(At { world, thread }).filter(|_| !open.is_by_script());
            Effect::Execute { call, thread: thread.id, hand, tool, input, shown_bytes }
        }
        (&Target::Web(tool), _) => {
            let options = thread.agent.web_options(tool).cloned().unwrap_or_default();
            let at = At { world, thread };
            let request =
                WebRequest { tool, input, options, model: at.model().to_owned(), companion: at.companion() };
            Effect::Web { call, request }
        }
        (Target::Mcp { server }, _) => {
            Effect::Mcp { call, server: mcp_server(world, server), tool: open.tool.name.clone(), input }
        }
        _ => unreachable!("only calls that were started become tasks"),
    }
}

/// The threads of a session share their servers by name. One that was removed since is `Local`, and not found.
fn mcp_server(world: World<'_>, name: &str) -> McpServer {
    let mut servers = world.state.threads.iter().flat_map(|thread| &thread.agent.mcp_servers);
    servers
        .find(|server| server.name() == name)
        .cloned()
        .unwrap_or(McpServer::Local { name: name.to_owned() })
}
