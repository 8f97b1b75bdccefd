//! Claude Code. Each turn it starts from the transcript in the log, so there is no other way to resume.

use reinsman_harness::{Opening, OutsideMessage};
use reinsman_protocol::{Block, Lenient};
use reinsman_sandbox::Command;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{Channel, Unfinished, program::Launcher};

const ARGUMENTS: &[&[&str]] = &[
    &["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"],
    &["--session-mirror"],
    &["--permission-mode", "manual", "--permission-prompt-tool", "stdio"],
    &["--settings", r#"{"permissions":{"ask":["*"]}}"#],
    // A workspace's hooks and MCP servers would run with no call to judge.
    &["--setting-sources", "", "--strict-mcp-config"],
    // These need a person at its terminal, or a process that outlives the turn.
    &[
        "--disallowedTools",
        "AskUserQuestion,EnterPlanMode,ExitPlanMode,ScheduleWakeup,Workflow,ListAgents,SendMessage",
    ],
];

const ENV: &[(&str, &str)] = &[
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_CRON", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // It changes the system prompt at each request, which would keep the cache cold.
    ("CLAUDE_CODE_ATTRIBUTION_HEADER", "0"),
    // It would be part of each result in the log.
    ("CLAUDE_CODE_TOTAL_TOKENS_REMINDER", "off"),
    // Only Anthropic's own API can load a deferred tool.
    ("ENABLE_TOOL_SEARCH", "false"),
    // A reply comes whole, and only once its calls are approved.
    ("API_TIMEOUT_MS", "86400000"),
    ("API_FORCE_IDLE_TIMEOUT", "0"),
];

pub(super) async fn turn(launcher: Launcher, line: Channel, opening: Opening) -> Result<(), Unfinished> {
    let home = format!("/tmp/claude-{}", launcher.session.id);
    let transcript = restore(&launcher, &home, &opening.saved).await?;
    let model = launcher.session.agent.model.id.trim_start_matches("anthropic/");
    let mut arguments = [&ARGUMENTS.concat(), &["--model", model][..]].concat();
    arguments.extend(transcript.iter().flat_map(|path| ["--resume", path]));
    let mut claude = launcher.start(&arguments, &[ENV, &[("CLAUDE_CONFIG_DIR", &home)]].concat())?;

    let earlier = opening.earlier.filter(|_| transcript.is_none()).map(Block::text);
    let message =
        json!({"role": "user", "content": Vec::from_iter(earlier.into_iter().chain(opening.message))});
    // So marked, a message is only text: `/clear` is no command, and `@path` reads no file.
    claude.send(json!({"type": "user", "client_composed": true, "message": message})).await;
    let result = loop {
        let said = claude.receive().await?;
        match said["type"].as_str() {
            Some("result") => break said,
            Some("control_request") => claude.send(control(&launcher, &said)).await,
            _ => mirror(&line, &said).await,
        }
    };
    for said in claude.close().await {
        mirror(&line, &said).await;
    }
    if result["is_error"] == true {
        let why = result["result"].as_str().map_or_else(|| result["errors"].to_string(), str::to_owned);
        return Err(Unfinished::Failed(format!("Claude Code failed: {why}")));
    }
    match result["subtype"].as_str() {
        None | Some("success") => Ok(()),
        Some(why) => Err(Unfinished::Failed(format!("Claude Code stopped short: {why}"))),
    }
}

/// It may run what the gateway has let through, and nothing else.
fn control(launcher: &Launcher, said: &Value) -> Value {
    let id = &said["request_id"];
    let request = &said["request"];
    let allowed = |verdict| json!({"subtype": "success", "request_id": id, "response": verdict});
    let response = if request["subtype"] != "can_use_tool" {
        json!({"subtype": "error", "request_id": id, "error": "not supported"})
    } else if launcher.gateway.has_released(|call| request["tool_use_id"] == call) {
        allowed(json!({"behavior": "allow", "updatedInput": request["input"]}))
    } else {
        allowed(json!({"behavior": "deny", "message": "This call did not come from the model."}))
    };
    json!({"type": "control_response", "response": response})
}

/// A subagent ends with its turn, so its transcript is never needed again.
async fn mirror(line: &Channel, said: &Value) {
    if said["type"] == "transcript_mirror" && !said["filePath"].text().contains("/subagents/") {
        line.tell(OutsideMessage::Save(
            said["entries"].items().iter().map(|entry| format!("{entry}\n")).collect(),
        ))
        .await;
    }
}

/// Writes the transcript into the sandbox and returns its path, if it holds a conversation.
async fn restore(launcher: &Launcher, home: &str, saved: &str) -> Result<Option<String>, Unfinished> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Head {
        r#type: String,
        session_id: Option<String>,
    }
    let entries = Vec::from_iter(
        saved.lines().map(|line| (serde_json::from_str::<Head>(line).unwrap_or_default(), line)),
    );
    let last_message = entries.iter().rfind(|(head, _)| head.r#type == "user");
    let Some(id) = last_message.and_then(|(head, _)| head.session_id.as_ref()) else { return Ok(None) };
    // A start that was lost before its first message has left entries under another id.
    let its_own = entries.iter().filter(|(head, _)| head.session_id.as_ref().is_none_or(|own| own == id));
    let text = String::from_iter(its_own.flat_map(|(_, line)| [line, "\n"]));

    // Under any other name it would be copied, and so mirrored again.
    let path = format!("{home}/projects/log/{id}.jsonl");
    let script = r#"umask 077 && mkdir -p "${0%/*}" && cat > "$0""#;
    let mut writer = launcher.hand.spawn(Command::new(["/bin/sh", "-c", script, &path]));
    if let Some(mut stdin) = writer.stdin.take() {
        stdin.write_all(text.as_bytes()).await.ok();
        stdin.shutdown().await.ok();
    }
    match writer.wait().await {
        Ok(0) => Ok(Some(path)),
        Ok(_) => Err(Unfinished::Failed(format!("Claude Code's transcript could not be written to {path}"))),
        Err(_) => Err(Unfinished::Lost),
    }
}
