//! `reinsman acp`: an agent for editors, which speak the Agent Client Protocol on the standard streams.

mod input;
mod updates;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, Mutex},
};

use agent_client_protocol::{
    self as acp, Client, Stdio,
    schema::ProtocolVersion,
    v1::{ConnectionTo, Responder, schema::*},
};
use anyhow::{Context, bail};
use reinsman::{
    Agent, Approval, Event, Limit, Stop, Subject,
    internal::{check_sandbox, past_events},
};
use reinsman_protocol::lock;

use self::updates::Updates;
use crate::{calls, options::Options};

type Editor = ConnectionTo<Client>;

const ALLOW: &str = "allow";

struct Server {
    options: Options,
    data_dir: PathBuf,
    agents: Mutex<HashMap<SessionId, Agent>>,
    /// Settings are read from the current directory, so sessions open one at a time.
    opening: tokio::sync::Mutex<()>,
}

pub(crate) async fn run(options: Options, data_dir: &Path) -> anyhow::Result<ExitCode> {
    if options.resume.is_some() {
        bail!(reinsman::Error::Invalid("--resume does not apply here: the editor loads sessions".into()));
    }
    let server =
        Arc::new(Server { options, data_dir: data_dir.into(), agents: Mutex::default(), opening: ().into() });
    let [for_new, for_load, for_prompt, for_cancel] = [(); 4].map(|()| server.clone());
    let served = acp::Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(introduction()),
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, _| {
                answer_later(responder, for_new.clone().start(request))
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, editor| {
                answer_later(responder, for_load.clone().load(request, editor))
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, editor| {
                answer_later(responder, for_prompt.prompt(request, editor))
            },
            acp::on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                lock(&for_cancel.agents).get(&cancel.session_id).map(Agent::cancel);
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .connect_to(Stdio::new())
        .await;
    let agents = std::mem::take(&mut *lock(&server.agents));
    futures::future::join_all(agents.values().map(Agent::close)).await;
    served.context("the editor's connection")?;
    Ok(ExitCode::SUCCESS)
}

fn introduction() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("reinsman", env!("CARGO_PKG_VERSION")))
}

/// No further message is read while a handler runs, and a turn needs those that answer its questions.
fn answer_later<T: acp::JsonRpcResponse + Send>(
    responder: Responder<T>,
    work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> acp::Result<()> {
    reinsman_task::spawn(async move {
        let failure = |error: anyhow::Error| {
            let is_invalid = matches!(error.downcast_ref(), Some(reinsman::Error::Invalid(_)));
            let kind =
                if is_invalid { acp::ErrorCode::INVALID_PARAMS } else { acp::ErrorCode::INTERNAL_ERROR };
            acp::Error::new(kind, format!("{error:#}"))
        };
        responder.respond_with_result(work.await.map_err(failure))
    });
    Ok(())
}

impl Server {
    async fn start(self: Arc<Self>, request: NewSessionRequest) -> anyhow::Result<NewSessionResponse> {
        input::refuse_extras(&request.additional_directories, request.system_prompt.is_some())?;
        let agent = self.open(None, &request.cwd, &request.mcp_servers).await?;
        Ok(NewSessionResponse::new(agent.session_id()))
    }

    /// The editor is told all that was said so far.
    async fn load(
        self: Arc<Self>,
        request: LoadSessionRequest,
        editor: Editor,
    ) -> anyhow::Result<LoadSessionResponse> {
        input::refuse_extras(&request.additional_directories, request.system_prompt.is_some())?;
        let id = &request.session_id;
        let earlier = lock(&self.agents).remove(id);
        if let Some(earlier) = earlier {
            earlier.close().await;
        }
        let agent = self.open(Some(id), &request.cwd, &request.mcp_servers).await?;
        let mut updates = Updates::new(&agent);
        let (events, _) = past_events(&agent, u64::MAX).await?;
        for update in events.into_iter().filter_map(|event| updates.of(event)) {
            editor.send_notification(SessionNotification::new(id.clone(), update))?;
        }
        Ok(LoadSessionResponse::new())
    }

    async fn open(
        &self,
        id: Option<&SessionId>,
        directory: &Path,
        servers: &[McpServer],
    ) -> anyhow::Result<Agent> {
        let _alone = self.opening.lock().await;
        let entered = std::env::set_current_dir(directory);
        entered.map_err(|error| reinsman::Error::Invalid(format!("{}: {error}", directory.display())))?;
        let builder = self.options.builder(&self.data_dir).await?.config(input::mcp_servers(servers)?);
        let builder = id.iter().fold(builder, |builder, id| builder.session(id.to_string()));
        let agent = builder.personal_instructions().build().await?;
        check_sandbox(&agent, false).await?;
        lock(&self.agents).insert(agent.session_id().into(), agent.clone());
        Ok(agent)
    }

    /// The turn starts at once, so that a cancel which comes next finds it.
    fn prompt(
        &self,
        PromptRequest { session_id: id, prompt, .. }: PromptRequest,
        editor: Editor,
    ) -> impl Future<Output = anyhow::Result<PromptResponse>> + use<> {
        let agent = lock(&self.agents).get(&id).cloned();
        let agent = agent.ok_or_else(|| reinsman::Error::Invalid(format!("the session {id} is not open")));
        let started =
            agent.and_then(|agent| Ok((agent.run(input::prompt(prompt)?), Updates::new(&agent).live())));
        async move {
            let (mut turn, mut updates) = started?;
            while let Some(event) = turn.event().await {
                if let Event::Approval(approval) = event {
                    // A cancelled turn ends whether or not the editor ever answers.
                    reinsman_task::spawn(ask(
                        editor.clone(),
                        id.clone(),
                        updates.question(&approval),
                        approval,
                    ));
                } else if let Some(update) = updates.of(event) {
                    editor.send_notification(SessionNotification::new(id.clone(), update))?;
                }
            }
            Ok(PromptResponse::new(match turn.await?.stop {
                Stop::Cancelled => StopReason::Cancelled,
                Stop::Refused => StopReason::Refusal,
                Stop::Limit(Limit::TotalTokens | Limit::OutputTokens) => StopReason::MaxTokens,
                Stop::Limit(_) => StopReason::MaxTurnRequests,
                _ => StopReason::EndTurn,
            }))
        }
    }
}

async fn ask(editor: Editor, session: SessionId, question: ToolCallUpdate, approval: Approval) {
    let id = question.tool_call_id.clone();
    let what = match approval.subject() {
        Subject::Call { call, .. } => calls::name(call),
        _ => "the host".into(),
    };
    let options = vec![
        PermissionOption::new(ALLOW, format!("Allow {what}"), PermissionOptionKind::AllowOnce),
        PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
    ];
    let asked = editor.send_request(RequestPermissionRequest::new(session.clone(), question, options));
    let answer = tokio::select! {
        answer = asked.block_task() => answer,
        () = approval.settled() => return,
    };
    let is_allowed = matches!(
        answer.map(|response| response.outcome),
        Ok(RequestPermissionOutcome::Selected(chosen)) if *chosen.option_id.0 == *ALLOW
    );
    // A call gets its status with its result, but a question about a host has none.
    let status = match (approval.subject(), is_allowed) {
        (Subject::Call { .. }, true) => ToolCallStatus::InProgress,
        (_, true) => ToolCallStatus::Completed,
        (_, false) => ToolCallStatus::Failed,
    };
    let update =
        SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, ToolCallUpdateFields::new().status(status)));
    editor.send_notification(SessionNotification::new(session, update)).ok();
    if is_allowed { approval.allow() } else { approval.deny("the user said no.") }
}
