//! A request that only a session's worker can carry out: to an MCP server in its network, or to stop a call. It
//! is a record, since the worker may be asking any node.

use std::{sync::Arc, time::Duration};

use reinsman_protocol::{EventId, Job, JobAnswer, Order, SessionId, Timestamp};
use reinsman_store::{Kind, Record, Store, Write};
use serde::{Deserialize, Serialize};

pub const RELAY: Kind = "relay";
/// The intent to carry out an order, with whatever will do it. Only `reinsman worker` writes one.
pub const START: Kind = "order_start";

const INTERRUPT_TIME: Duration = Duration::from_secs(3);
const LISTING_TIME: Duration = Duration::from_secs(60);
const CALLING_TIME: Duration = Duration::from_secs(11 * 60);

#[derive(Serialize, Deserialize)]
pub struct Relay {
    order: Order,
    deadline: Timestamp,
    pub answer: Option<JobAnswer>,
}

impl Relay {
    pub fn id(session: SessionId, order: EventId) -> String {
        format!("{session}_{order}")
    }

    /// `None` once it is answered or nobody waits for it.
    pub fn into_order(self) -> Option<Order> {
        (self.answer.is_none() && Timestamp::now() < self.deadline).then_some(self.order)
    }

    /// Has the worker stop a call that it has begun, and gives what the call had printed, if anything.
    pub async fn interrupt(store: &Arc<dyn Store>, session: SessionId, call: EventId) -> Option<String> {
        store.record(START, &Self::id(session, call)).await.ok()??;
        match Self::ask(store, session, Job::Interrupt { call }).await {
            JobAnswer::Printed(printed) => printed,
            _ => None,
        }
    }

    /// Waits for the worker's answer.
    pub async fn ask(store: &Arc<dyn Store>, session: SessionId, job: Job) -> JobAnswer {
        let patience = match job {
            Job::Interrupt { .. } => INTERRUPT_TIME,
            Job::ListTools { .. } => LISTING_TIME,
            Job::Tool { .. } | Job::Mcp { .. } => CALLING_TIME,
        };
        let order = Order { id: EventId::random(), job };
        let id = Self::id(session, order.id);
        let deadline = Timestamp::now() + patience;
        let _withdrawal = Withdrawal(store.clone(), id.clone());
        let record = Record::new(RELAY, &id, &Self { order, deadline, answer: None }).under(session);
        if let Err(error) = store.commit(vec![Write::Insert(record)]).await {
            return JobAnswer::Failed(error.to_string());
        }
        let mut pause = Duration::from_millis(10);
        while Timestamp::now() < deadline {
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(Duration::from_millis(500));
            // A store that fails for a moment is no reason to give up a call that is under way.
            if let Ok(Some(record)) = store.record(RELAY, &id).await
                && let Ok(Self { answer: Some(answer), .. }) = record.parse()
            {
                return answer;
            }
        }
        JobAnswer::Failed(format!("no `reinsman worker` answered in {} seconds", patience.as_secs()))
    }
}

/// Takes the request back when it is answered or interrupted.
struct Withdrawal(Arc<dyn Store>, String);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let store = self.0.clone();
        let id = std::mem::take(&mut self.1);
        reinsman_task::spawn(async move { store.commit(vec![Write::Remove { kind: RELAY, id }]).await });
    }
}
