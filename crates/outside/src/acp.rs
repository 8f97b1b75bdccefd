//! The client's side of the Agent Client Protocol, version 1.

mod reports;

use reinsman_harness::{Opening, OutsideMessage};
use reinsman_protocol::{Block, Lenient, Source};
use serde_json::{Value, json};

use self::reports::Reports;
use super::{
    Channel, Unfinished,
    program::{Launcher, Program},
};

struct Client {
    launcher: Launcher,
    agent: Program,
    reports: Reports,
    requests: u64,
}

pub(super) async fn turn(launcher: Launcher, line: Channel, opening: Opening) -> Result<(), Unfinished> {
    let agent = launcher.start(&[], &[])?;
    let mut client = Client { launcher, agent, reports: Reports::new(line.clone()), requests: 0 };
    let hello = client.require("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}})).await?;
    if hello["protocolVersion"] != 1 {
        return Err(Unfinished::Failed(format!(
            "the agent speaks ACP version {}, not 1",
            hello["protocolVersion"]
        )));
    }
    let can = &hello["agentCapabilities"];
    let cwd = client.launcher.workdir.clone();
    let mut message = opening.message;
    let mut session = opening.saved.lines().last().map(str::to_owned);
    let load = json!({"sessionId": session, "cwd": cwd, "mcpServers": []});
    if session.is_none() || can["loadSession"] != true || client.request("session/load", load).await?.is_err()
    {
        let made = client.require("session/new", json!({"cwd": cwd, "mcpServers": []})).await?;
        line.tell(OutsideMessage::Save(format!("{}\n", session.insert(made["sessionId"].text().into()))))
            .await;
        // The protocol has no system prompt, and an agent with a model of its own would never see ours.
        let instructions = Some(opening.instructions).filter(|text| !text.is_empty());
        message.splice(..0, instructions.into_iter().chain(opening.earlier).map(Block::text));
    }
    let prompt = message.iter().map(|block| content(block, &can["promptCapabilities"]));
    let prompt = prompt.collect::<Result<Vec<_>, _>>()?;
    let ended = client.require("session/prompt", json!({"sessionId": session, "prompt": prompt})).await;
    client.reports.flush().await;
    let ended = ended?;
    client.agent.close().await;
    let why = match ended["stopReason"].as_str() {
        Some("end_turn") => return Ok(()),
        Some("max_tokens") => "its reply reached the token limit".into(),
        Some("max_turn_requests") => "it reached its limit of requests in a turn".into(),
        Some("refusal") => "it refused to go on".into(),
        _ => format!("its stop reason is {}", ended["stopReason"]),
    };
    Err(Unfinished::Failed(format!("the agent stopped short: {why}")))
}

impl Client {
    async fn require(&mut self, method: &str, params: Value) -> Result<Value, Unfinished> {
        self.request(method, params).await?.map_err(|error| {
            let detail = if error["data"].is_null() { String::new() } else { format!(" {}", error["data"]) };
            Unfinished::Failed(format!("the agent failed at {method}: {}{detail}", error["message"].text()))
        })
    }

    /// Serves the agent until it answers, with a result or an error.
    async fn request(&mut self, method: &str, params: Value) -> Result<Result<Value, Value>, Unfinished> {
        self.requests += 1;
        self.agent
            .send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}))
            .await;
        loop {
            let mut said = self.agent.receive().await?;
            let (field, value) = match (said["method"].as_str(), said.get("id")) {
                (None, Some(id)) if *id == self.requests => {
                    return Ok(if said["error"].is_null() {
                        Ok(said["result"].take())
                    } else {
                        Err(said["error"].take())
                    });
                }
                (Some("session/request_permission"), Some(_)) => {
                    ("result", self.permission(&said["params"]).await)
                }
                (Some(_), Some(_)) => ("error", json!({"code": -32601, "message": "Method not found"})),
                // While it loads a session it only repeats what was said before.
                (Some("session/update"), None) if method == "session/prompt" => {
                    self.reports.take(&said["params"]["update"], self.launcher.gateway.is_used()).await;
                    continue;
                }
                _ => continue,
            };
            self.agent.send(json!({"jsonrpc": "2.0", "id": said["id"], field: value})).await;
        }
    }

    /// An allowance is for this once, so that the agent asks again.
    async fn permission(&mut self, params: &Value) -> Value {
        // An agent need not give a call the id that the model gave it.
        let is_judged = self.launcher.gateway.has_released(|_| true);
        let kinds: &[_] = match is_judged || self.reports.ask(&params["toolCall"]).await {
            true => &["allow_once", "allow_always"],
            false => &["reject_once", "reject_always"],
        };
        let option =
            kinds.iter().find_map(|kind| params["options"].items().iter().find(|it| it["kind"] == *kind));
        match option {
            Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}),
            None => json!({"outcome": {"outcome": "cancelled"}}),
        }
    }
}

fn content(block: &Block, can: &Value) -> Result<Value, Unfinished> {
    Ok(match block {
        Block::Text { text } | Block::Document { source: Source::Text { data: text, .. }, .. } => {
            json!({"type": "text", "text": text})
        }
        Block::Image { source: Source::Base64 { media_type, data } } if can["image"] == true => {
            json!({"type": "image", "mimeType": media_type, "data": data})
        }
        Block::Document { source: Source::Base64 { media_type, data }, .. }
            if can["embeddedContext"] == true =>
        {
            json!({"type": "resource", "resource": {"uri": "attachment:document", "mimeType": media_type, "blob": data}})
        }
        Block::Image { source: Source::Url { url } }
        | Block::Document { source: Source::Url { url }, .. } => {
            json!({"type": "resource_link", "uri": url, "name": url})
        }
        _ => return Err(Unfinished::Failed("the agent does not take this kind of attachment".into())),
    })
}
