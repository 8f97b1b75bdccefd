//! One work item, from its first heartbeat to its stop: keeps running exactly what the server orders.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use reinsman_connectors::McpClient;
use reinsman_protocol::{EventId, Job, JobAnswer, Order, Orders, ToolOutput};
use reinsman_sandbox::Hand;
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{Error, Result, Worker, api::Api, held::Item, sandbox::Attachments};

/// How soon another worker may take over from one that has gone silent.
const LEASE: Duration = Duration::from_secs(30);
/// How long a session may rest before its item is given back. Its next input queues another.
const MAX_REST: Duration = Duration::from_secs(60);

pub(crate) struct Assignment {
    pub worker: Arc<Worker>,
    pub item: Item,
    /// With the item's token.
    pub api: Api,
    /// The server has asked for the item back.
    pub stopping: CancellationToken,
    pub attachments: OnceCell<Attachments>,
    /// Holding it keeps the sandbox from being released.
    pub hand: Mutex<Option<Hand>>,
    /// The connections to MCP servers, by URL.
    pub relays: Mutex<HashMap<String, McpClient>>,
}

pub(crate) async fn work(worker: Arc<Worker>, item: Item) {
    let api =
        Api::new(&worker.services.egress, &worker.config.server, &item.token, &worker.held_items.worker_id);
    let assignment = Arc::new(Assignment {
        worker: worker.clone(),
        item,
        api,
        stopping: Default::default(),
        attachments: Default::default(),
        hand: Default::default(),
        relays: Default::default(),
    });
    let worked = async {
        assignment.beat().await?;
        tokio::select! { lost = assignment.keep_lease() => lost, served = assignment.serve() => served }
    };
    match worked.await {
        Ok(()) => drop(assignment.post("stop", json!({ "force": true })).await),
        Err(error) => tracing::warn!("{} was given up: {error}", assignment.item.id),
    }
    worker.erase_if_deleted(assignment.item.session).await;
    worker.held_items.let_go(&assignment.item);
}

impl Assignment {
    /// Ends only if the lease is lost. The token is this worker's alone, so no heartbeat needs a condition.
    async fn keep_lease(&self) -> Result<()> {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            self.beat().await?;
        }
    }

    async fn beat(&self) -> Result<()> {
        let beat =
            self.post(&format!("heartbeat?desired_ttl_seconds={}", LEASE.as_secs()), json!({})).await?;
        if beat["lease_extended"] != true {
            self.stopping.cancel();
        }
        Ok(())
    }

    async fn serve(self: &Arc<Self>) -> Result<()> {
        let mut running = HashMap::<EventId, AbortOnDropHandle<()>>::new();
        let mut version = String::new();
        let mut busy_at = Instant::now();
        let mut was_at_rest = false;
        while let Some(Orders { orders, is_at_rest, version: next }) =
            self.orders_after(&version, was_at_rest).await?
        {
            let ids = Vec::from_iter(orders.iter().map(|order| order.id));
            // The sandbox keeps an interrupted call, but only the answer to the interrupt reports on it.
            let is_interrupted = |id| orders.iter().any(|order| order.job == Job::Interrupt { call: id });
            running.retain(|id, _| ids.contains(id) && !is_interrupted(*id));
            self.keep_only(&ids, is_at_rest).await;
            for order in orders.iter().filter(|order| !is_interrupted(order.id)).cloned() {
                running.entry(order.id).or_insert_with(|| {
                    AbortOnDropHandle::new(reinsman_task::spawn(self.clone().obey(order)))
                });
            }
            if !(was_at_rest && is_at_rest) {
                busy_at = Instant::now();
            } else if busy_at.elapsed() >= MAX_REST {
                break;
            }
            version = next;
            was_at_rest = is_at_rest;
        }
        self.stopping.cancel();
        for task in running.into_values() {
            task.await.ok();
        }
        Ok(())
    }

    /// `None` once the item is stopped, its session is deleted, or it rests and must make room.
    async fn orders_after(&self, version: &str, is_at_rest: bool) -> Result<Option<Orders>> {
        let path = self.worker.path_of(&self.item, &format!("orders?after={version}"));
        tokio::select! {
            () = self.stopping.cancelled() => Ok(None),
            () = self.worker.crowded.notified(), if is_at_rest => Ok(None),
            orders = self.api.get(&path) => match orders {
                Err(Error::Refused { status: 404 | 409, .. }) => Ok(None),
                orders => orders.map(Some),
            },
        }
    }

    async fn obey(self: Arc<Self>, Order { id, job }: Order) {
        let reported = match job {
            Job::Tool { thread, name, input } => {
                self.report(id, self.run_tool(id, thread, name, &input).await).await
            }
            Job::Interrupt { call } => self.answer(id, JobAnswer::Printed(self.interrupt(call).await)).await,
            Job::ListTools { url } => self.answer(id, self.list_tools(&url).await).await,
            Job::Mcp { url, name, input } => {
                self.answer(id, self.call_mcp(id, &url, &name, &input).await).await
            }
        };
        // The order was withdrawn meanwhile, or answered before a restart.
        reported.inspect_err(|error| tracing::debug!("the result of {id} was not taken: {error}")).ok();
    }

    /// Whether `runner` may carry an order out: false if another has begun it. It is on the server's disk
    /// before anything runs.
    pub(crate) async fn start(&self, order: EventId, runner: impl ToString) -> Result<bool> {
        let runner = runner.to_string();
        Ok(self.post(&format!("orders/{order}/start"), json!({ "runner": runner })).await?["runner"]
            == runner)
    }

    /// A result that the server will not take is replaced by its reason, or the session would wait for ever.
    async fn report(&self, call: EventId, output: ToolOutput) -> Result<Value> {
        let path = format!("/v1/sessions/{}/events", self.item.session);
        let send = async |ToolOutput { content, is_error, .. }| {
            let event = json!({ "type": "user.tool_result", "tool_use_id": call, "content": content, "is_error": is_error });
            self.api.post(&path, json!({ "events": [event] })).await
        };
        match send(output).await {
            Err(error @ Error::Refused { status: 400 | 413, .. }) => {
                send(ToolOutput::error(format!("worker: the call ran, but its result was refused: {error}")))
                    .await
            }
            sent => sent,
        }
    }

    async fn answer(&self, order: EventId, answer: JobAnswer) -> Result<Value> {
        self.post(&format!("orders/{order}/answer"), json!(answer)).await
    }

    async fn post(&self, route: &str, body: Value) -> Result<Value> {
        self.api.post(&self.worker.path_of(&self.item, route), body).await
    }
}
