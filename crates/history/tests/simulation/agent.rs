//! Sessions whose agents have parts switched on at random, and the calls that their model makes.

use fastrand::Rng;
use reinsman_harness::{SkillCard, Surroundings};
use reinsman_protocol::*;
use serde_json::{Value, json};

use crate::{hook_outputs, weather::Weather};

pub(crate) const EPOCH: Timestamp = Timestamp::from_micros(1_800_000_000_000_000);
pub(crate) const ENDLESS_COMMAND: &str = "sleep infinity";

pub(crate) fn session(id: SessionId, weather: &Weather, dice: &mut Rng) -> Session {
    let harness = json!({
        "retry": { "attempts": 3, "initial_ms": 500 },
        "limits": { "turns": dice.u64(2..8) * if weather.scripts { 3 } else { 1 } },
        "context": { "window_tokens": dice.choice([3_000, 200_000, 200_000]) },
        "interventions": dice.choice([json!([]), json!([]), json!(["ask"]), json!(["smart"])]),
        "pause_after": if dice.u8(..6) == 0 { json!(["model", "tools"]) } else { json!([]) },
        "hooks": if weather.hooks { hook_outputs::one_of_each() } else { json!([]) },
        "subagents": {},
        "scripts": weather.scripts,
        "workflows": weather.scripts,
        "memory": dice.u8(..4) == 0,
        "contract": true,
        "environment": true,
        "skills": true,
        "todos": true,
        "repetition": true,
    });
    let mut agent = Agent { harness: parse(harness), ..named("agent") };
    agent.mcp_servers.push(McpServer::Url { name: "post".into(), url: "https://post.example/mcp".into() });
    let (mcp_server_name, default_config) = ("post".into(), Access::default());
    agent.tools.extend([
        Tool::Mcp(McpToolset { mcp_server_name, default_config, configs: Vec::new() }),
        parse(json!({ "type": "custom", "name": "weather", "description": "d", "input_schema": { "type": "object" } })),
    ]);
    agent.team = Some(Team { agents: vec![named("worker")], ..Team::default() });
    Session { id, created_at: EPOCH, ..Session::new(agent, Place::Environment(EnvironmentId::from_bits(1))) }
}

pub(crate) fn call(dice: &mut Rng) -> ReplyPart {
    let (name, input) = match dice.u8(..19) {
        0 => ("bash", json!({ "command": ENDLESS_COMMAND })),
        1 | 2 => ("read", json!({ "file_path": "a" })),
        3 | 4 => ("weather", json!({})),
        5..=7 => ("mcp__post__send", json!({})),
        8 => ("subagent", json!({ "task": "help" })),
        9 => ("send_to_agent", json!({ "agent": "worker", "message": "help" })),
        10 => ("no such tool!", json!({})),
        11 => ("todo_write", json!({ "todos": [{ "content": "test", "status": "pending" }] })),
        12 => ("load_tools", json!({ "query": "send" })),
        13 => ("call_tool", json!({ "name": "mcp__post__send", "input": {} })),
        _ => ("bash", json!({ "command": "make" })),
    };
    ReplyPart::Call(Call::new("call_0", name, parse(input)))
}

/// What the workspace holds when it is next read.
pub(crate) fn surroundings(dice: &mut Rng) -> Surroundings {
    let skill = |number| SkillCard {
        name: format!("skill-{number}"),
        description: "How we ship".into(),
        path: "/skill".into(),
        ..SkillCard::default()
    };
    Surroundings {
        skills: (0..dice.u8(..3)).map(skill).collect(),
        memories: (0..dice.u8(..3)).map(|number| format!("note {number}")).collect(),
        ..Surroundings::default()
    }
}

/// Every other session has so many that they are loaded on demand.
pub(crate) fn mcp_tools(session: SessionId) -> Vec<ToolSpec> {
    let fillers =
        (0..session.bits() % 2 * 100).map(|number| ToolSpec::new(format!("t{number}"), "", Object::new()));
    fillers.chain([ToolSpec::new("send", "Sends a letter", Object::new())]).collect()
}

fn named(name: &str) -> Agent {
    Agent { id: AgentId::from_bits(name.len() as u128), ..Agent::new(name, "large") }
}

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}
