//! The model's programs, which run on the real engine and are recovered from the simulated log.

use std::{convert::Infallible, sync::LazyLock, thread};

use fastrand::Rng;
use reinsman_protocol::*;
use reinsman_script::Scripts;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use crate::world::{Mark, World};

/// Each throws "mixed up" if it is given another call's result.
const SCRIPTS: [&str; 4] = [
    "const seen = new Set();
     for (let n = 0; n < 3; n++) {
       const said = await tools.bash({command: `make ${n}`}).catch(() => n);
       if (said.startsWith?.('ran ') && seen.has(said)) throw 'mixed up';
       seen.add(said);
     }
     console.log('made', seen.size)",
    "const [mail, weather] = await Promise.allSettled([
       tools.mcp__post__send({}), tools.weather({}), tools.read({file_path: 'a'}), tools.nothing({})]);
     if (mail.value === 'mild' || weather.value?.startsWith('ran ')) throw 'mixed up'",
    "console.log('said', await tools.subagent({task: 'help'})); await tools.bash({command: 'make'})",
    "tools.bash({command: 'make'}); await tools.read({file_path: 'a'}); throw new Error('on purpose')",
];
const WORKFLOWS: [&str; 3] = [
    "phase('each'); const all = await pipeline([1, 2], n => agent(`job ${n}`));
     phase('sum'); return await agent(`sum ${all.length}`)",
    "agent('slow'); await agent('quick'); throw new Error('on purpose')",
    "return await Promise.race([agent('one'), agent('two')])",
];

/// An engine is a real process, so it is waited for on real time while the schedule stands still.
static REAL_TIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub(crate) fn call(dice: &mut Rng) -> ReplyPart {
    let (name, input) = match dice.u8(..8) {
        0..3 => ("run_script", json!({ "script": dice.choice(SCRIPTS) })),
        3..6 => (
            "run_workflow",
            json!({ "script": dice.choice(WORKFLOWS), "timeout_seconds": dice.choice([3, 600, 600]) }),
        ),
        _ => ("manage_workflow", json!({ "action": dice.choice(["continue", "continue", "stop"]) })),
    };
    ReplyPart::Call(Call::new("call_0", name, serde_json::from_value(input).unwrap()))
}

pub(crate) fn step(world: &World, scripts: &Scripts, session: SessionId, job: ScriptJob) -> ScriptStep {
    let log = world.state().database.row(session).log.clone();
    let logged = log.iter().filter_map(|entry| match &entry.event {
        Event::ScriptStepped(step) if step.script == job.script => Some((**step).clone()),
        _ => None,
    });
    let logged = Vec::from_iter(logged);
    let mut is_recovered = false;
    let earlier = async {
        is_recovered = true;
        Ok::<_, Infallible>(logged)
    };
    let Ok(step) =
        thread::scope(|scope| scope.spawn(|| REAL_TIME.block_on(scripts.step(job, earlier))).join().unwrap());
    world.mark(if is_recovered { Mark::ScriptRecovered } else { Mark::ScriptStep });
    if let Some(Err(why)) = &step.made.end {
        assert!(
            !["mixed up", "restart", "engine"].iter().any(|word| why.contains(word)),
            "a script breaks: {why}"
        );
    }
    step
}

/// No request is answered twice, and a run's threads and phases have ended when it does.
pub(crate) fn each_is_answered_once<'a>(log: impl Iterator<Item = &'a Entry>) {
    let mut answered = std::collections::BTreeSet::new();
    let mut open = std::collections::BTreeMap::new();
    for entry in log {
        match &entry.event {
            Event::ScriptStepped(step) => step.answers.iter().for_each(|answer| {
                assert!(answered.insert((step.script, answer.number)), "a script gets an answer twice")
            }),
            Event::ThreadCreated { thread, workflow_run_id: Some(run), .. } => {
                let id = thread.session_thread_id.bits();
                assert!(open.insert(id, *run).is_none(), "an agent is started twice");
            }
            Event::ThreadTerminated(thread) => _ = open.remove(&thread.session_thread_id.bits()),
            Event::PhaseStarted { workflow_run_id, .. } => _ = open.insert(entry.id.bits(), *workflow_run_id),
            Event::PhaseEnded { phase_started_id, .. } => _ = open.remove(&phase_started_id.bits()),
            Event::WorkflowEnded { workflow_run_id, .. } => {
                assert!(open.values().all(|run| run != workflow_run_id), "a run ends with something open")
            }
            _ => {}
        }
    }
}
