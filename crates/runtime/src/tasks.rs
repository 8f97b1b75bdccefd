//! Keeps running exactly the tasks that the harness asks for.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, OnceLock},
};

use futures::FutureExt;
use reinsman_harness::{Effect, Harness, Task, TaskResult};
use reinsman_protocol::{Charge, Delta, EventId, Fault, Session, ThreadId, Timestamp};
use reinsman_store::{Error, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{Performer, Runtime, Update, lock};

/// Each report goes with the number of its task.
type Sender = mpsc::UnboundedSender<(u64, Report)>;

pub(crate) struct Tasks {
    runtime: Runtime,
    performer: Arc<dyn Performer>,
    running: Vec<Running>,
    started: u64,
    /// Previews share the results' channel, which is read only between commits, so none runs ahead of the log.
    sender: Sender,
    reports: mpsc::UnboundedReceiver<(u64, Report)>,
}

struct Running {
    task: Task,
    number: u64,
    meter: Meter,
    _handle: AbortOnDropHandle<()>,
}

pub(crate) enum Report {
    Preview(Update),
    /// A provider has begun to bill for it.
    Billed,
    Done(Box<TaskResult>),
}

impl Tasks {
    pub(crate) fn new(runtime: Runtime, performer: Arc<dyn Performer>) -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        Self { runtime, performer, running: Vec::new(), started: 0, sender, reports }
    }

    pub(crate) fn keep_only(&mut self, wanted: &[Task]) {
        self.running.retain(|running| wanted.contains(&running.task));
    }

    pub(crate) fn has_started(&self, task: &Task) -> bool {
        self.running.iter().any(|running| running.task == *task)
    }

    /// What each running task has used of a model so far.
    pub(crate) fn charges(&self) -> impl Iterator<Item = (&Task, Charge)> {
        self.running.iter().map(|running| (&running.task, running.meter.reading()))
    }

    pub(crate) fn meters(&self) -> Vec<Meter> {
        self.running.iter().map(|running| running.meter.clone()).collect()
    }

    /// Starts those of `tasks` that are not running yet.
    pub(crate) fn start<'a>(
        &mut self,
        tasks: impl IntoIterator<Item = &'a Task>,
        harness: &Harness,
        now: Timestamp,
    ) {
        for task in tasks {
            if self.has_started(task) {
                continue;
            }
            self.started += 1;
            let number = self.started;
            let sender = self.sender.clone();
            let performer = self.performer.clone();
            let session = harness.session().clone();
            let effect = harness.effect(task, now);
            let named = task.clone();
            let meter = Meter::telling(number, sender.clone());
            let previews = Previews { number, sender: sender.clone(), begun: None, meter: meter.clone() };
            let runtime = self.runtime.clone();
            let handle = reinsman_task::spawn(async move {
                let result = AssertUnwindSafe(perform(&runtime, &*performer, &session, effect, previews))
                    .catch_unwind()
                    .await;
                let result = match result {
                    Ok(Ok(result)) => result,
                    Ok(Err(error)) => named.failed(error.into()),
                    Err(_panic) => named.failed(Fault::harness("an internal error; see the log")),
                };
                sender.send((number, Report::Done(Box::new(result)))).ok();
            });
            self.running.push(Running {
                task: task.clone(),
                number,
                meter,
                _handle: AbortOnDropHandle::new(handle),
            });
        }
    }

    /// The next word from a task that is still wanted.
    pub(crate) async fn next(&mut self) -> Report {
        loop {
            let (number, report) = self.reports.recv().await.expect("we hold a sender");
            let Some(index) = self.running.iter().position(|running| running.number == number) else {
                continue;
            };
            if matches!(report, Report::Done(_)) {
                self.running.swap_remove(index);
            }
            return report;
        }
    }
}

async fn perform(
    runtime: &Runtime,
    performer: &dyn Performer,
    session: &Session,
    effect: Effect,
    previews: Previews,
) -> Result<TaskResult> {
    Ok(match (effect, runtime.0.grader.get()) {
        (Effect::Grade(grading), Some(grader)) => {
            let (graded, _) = runtime.find(session.id).await?.ok_or(Error::NotFound)?;
            TaskResult::Graded(
                grader.grade(graded.sessions().clone(), session, grading, previews.meter).await,
            )
        }
        (effect, _) => performer.perform(session, effect, previews).await,
    })
}

/// Where a task says how much it has used of a model so far. That is what counts if it is cancelled.
#[derive(Clone, Default)]
pub struct Meter(Arc<Readings>);

#[derive(Default)]
struct Readings {
    own: Mutex<Charge>,
    elsewhere: OnceLock<Box<dyn Fn() -> Charge + Send + Sync>>,
    driver: Option<(u64, Sender)>,
}

impl Meter {
    fn telling(number: u64, driver: Sender) -> Self {
        Self(Arc::new(Readings { driver: Some((number, driver)), ..Readings::default() }))
    }

    pub fn set(&self, total: Charge) {
        let before = std::mem::replace(&mut *lock(&self.0.own), total);
        if let Some((number, driver)) = &self.0.driver
            && before == Charge::default()
            && total != before
        {
            driver.send((*number, Report::Billed)).ok();
        }
    }

    /// Adds what `elsewhere` says to each reading, for a task whose work another session does.
    pub fn include(&self, elsewhere: impl Fn() -> Charge + Send + Sync + 'static) {
        self.0.elsewhere.get_or_init(|| Box::new(elsewhere));
    }

    pub fn reading(&self) -> Charge {
        let mut total = *lock(&self.0.own);
        total += self.0.elsewhere.get().map(|read| read()).unwrap_or_default();
        total
    }
}

/// Where a model's reply is shown while it streams, and a command's output while it runs.
pub struct Previews {
    number: u64,
    sender: Sender,
    /// The last part whose start was announced.
    begun: Option<usize>,
    pub meter: Meter,
}

impl Previews {
    pub fn show_output(&self, call: EventId, text: &str) {
        self.sender.send((self.number, Report::Preview(Update::Output { call, text: text.into() }))).ok();
    }

    pub fn show(&mut self, thread: ThreadId, request: EventId, delta: Delta<'_>) {
        let (index, kind, text) = match delta {
            Delta::Text { index, text } if !text.is_empty() => (index, "agent.message", Some(text)),
            Delta::Thinking { index } => (index, "agent.thinking", None),
            _ => return,
        };
        let event = request.part(index);
        let start = (self.begun < Some(index)).then_some(Update::Started { thread, event, kind });
        self.begun = self.begun.max(Some(index));
        for update in
            start.into_iter().chain(text.map(|text| Update::Text { thread, event, text: text.into() }))
        {
            self.sender.send((self.number, Report::Preview(update))).ok();
        }
    }
}
