//! A session's sandbox on this machine, and the built-in tools in it.

use std::io;

use reinsman_egress::{Gate, Rules};
use reinsman_live::sandbox_spec;
use reinsman_protocol::{Block, Builtin, EventId, Object, Place, ThreadId, ToolOutput, lock};
use reinsman_sandbox::{Hand, Spec};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{Result, assignment::Assignment, memory::MemoryStores, skills};

/// Only one worker uses a data directory, so there is nobody to fence off.
const TOKEN: u64 = 0;
const PARTLY_RUN: &str = "It may have partly run. Check what was done before repeating it.";

pub(crate) struct Attachments {
    spec: Spec,
    memory: Mutex<MemoryStores>,
}

impl Assignment {
    pub(crate) async fn run_tool(
        &self,
        call: EventId,
        thread: ThreadId,
        tool: Builtin,
        input: &Object,
    ) -> ToolOutput {
        let (attachments, hand) = match self.open().await {
            Ok(opened) => opened,
            Err(error) => {
                return ToolOutput::error(format!("worker: there is no sandbox for this call: {error}"));
            }
        };
        let mut problems = Vec::new();
        attachments.memory.lock().await.load(&hand, &mut problems).await;
        // A hand runs an id once, so sending the call again to the same one only collects its result.
        let mut output = match self.start(call, hand.id()).await {
            Err(error) => ToolOutput::error(format!("worker: this call was not started: {error}")),
            Ok(false) => {
                ToolOutput::error(format!("sandbox: the sandbox that began this call is gone. {PARTLY_RUN}"))
            }
            Ok(true) => {
                match self.stopping.run_until_cancelled(hand.execute(call, thread, tool, input)).await {
                    Some(Ok(output)) => output,
                    Some(Err(lost)) => ToolOutput::error(format!("{lost}. {PARTLY_RUN}")),
                    None => {
                        hand.release(call);
                        ToolOutput::error(format!(
                            "worker: it was told to stop during this call. {PARTLY_RUN}"
                        ))
                    }
                }
            }
        };
        if tool.changes_files() {
            attachments.memory.lock().await.save(&hand, &mut problems).await;
        }
        output.content.extend(problems.iter().take(20).map(|problem| Block::text(format!("\n[{problem}]"))));
        output
    }

    /// Has the sandbox stop and forget every call but these.
    pub(crate) async fn keep_only(&self, calls: &[EventId], is_at_rest: bool) {
        if is_at_rest && let Some(attachments) = self.attachments.get() {
            attachments.memory.lock().await.end_turn();
        }
        if let Some(hand) = self.running_hand().await {
            hand.retain(calls);
        }
    }

    /// Stops a call, and gives what it has printed.
    pub(crate) async fn interrupt(&self, call: EventId) -> Option<String> {
        self.running_hand().await?.interrupt(call).await
    }

    /// It may be one that an earlier process started.
    async fn running_hand(&self) -> Option<Hand> {
        let held = lock(&self.hand).clone();
        match held {
            Some(hand) => Some(hand),
            None => self.worker.services.sandboxes.find(&self.bare_spec().await.ok()?, TOKEN).await,
        }
    }

    async fn open(&self) -> Result<(&Attachments, Hand)> {
        let attachments = self.attachments.get_or_try_init(|| self.fit()).await?;
        let hand =
            self.worker.services.sandboxes.open(&attachments.spec, TOKEN).await.map_err(io::Error::other)?;
        *lock(&self.hand) = Some(hand.clone());
        Ok((attachments, hand))
    }

    async fn fit(&self) -> Result<Attachments> {
        let session: Value = self.api.get(&format!("/v1/sessions/{}", self.item.session)).await?;
        let mut spec = self.bare_spec().await?;
        let dir = self.worker.services.sandboxes.session_dir(self.item.session);
        spec.mounts.extend(skills::fetch(&self.api, &session["agent"], &dir.join("skills")).await?);
        let memory = MemoryStores::attach(&self.api, &session["resources"], &dir).await?;
        spec.mounts.extend(memory.mounts());
        Ok(Attachments { spec, memory: memory.into() })
    }

    async fn bare_spec(&self) -> io::Result<Spec> {
        let place = Place::Environment(self.worker.config.environment);
        sandbox_spec(self.item.session, &place, self.gate()).await.map_err(io::Error::other)
    }

    pub(crate) fn gate(&self) -> Gate {
        self.worker
            .services
            .egress
            .unaudited_gate(Rules::new(self.item.session, self.worker.config.networking.clone()))
    }
}
