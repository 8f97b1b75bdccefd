//! Runs each call once, and keeps its result until a brain has logged it.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use reinsman_builtin::Builtin;
use reinsman_hand::{Call, Output, Script, ToBrain, lock};

use crate::{background, brain::Hand, context, git_guard, script, shell::Shell, tools};

/// How many released ids are remembered. Ids sort by time, so the oldest go first.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Calls {
    table: Mutex<Table>,
    shells: Mutex<HashMap<u128, Shell>>,
}

#[derive(Default)]
struct Table {
    held: HashMap<u128, CallState>,
    released: BTreeSet<u128>,
}

enum CallState {
    Running { thread: u128, cancelled: Arc<AtomicBool>, latest_output: String },
    Done(Output),
}

/// The duty to answer a running call.
#[derive(Clone)]
pub(crate) struct Responder {
    hand: &'static Hand,
    pub(crate) id: u128,
    cancelled: Arc<AtomicBool>,
}

impl Calls {
    pub(crate) fn start(&self, hand: &'static Hand, call: Call) {
        self.once(hand, call.id, call.thread, |responder| self.dispatch(call, responder));
    }

    pub(crate) fn start_script(&self, hand: &'static Hand, script: Script) {
        self.once(hand, script.id, script.thread, |responder| {
            in_background(responder, move |responder| script::run(&hand.setup, script, responder))
        });
    }

    /// Calls `start` unless this id has been seen.
    fn once(
        &self,
        hand: &'static Hand,
        id: u128,
        thread: u128,
        start: impl FnOnce(Responder) -> io::Result<()>,
    ) {
        hand.setup.git_guard.iter().for_each(git_guard::end_if_uncovered);
        let responder = Responder { hand, id, cancelled: Arc::default() };
        let mut table = lock(&self.table);
        let known = match table.held.get(&id) {
            Some(CallState::Running { .. }) => return,
            Some(CallState::Done(output)) => Some(output.clone()),
            None if table.released.contains(&id) => {
                Some(Output::Error("sandbox: this call has already run, and its result was released".into()))
            }
            None => {
                let stage = CallState::Running {
                    thread,
                    cancelled: responder.cancelled.clone(),
                    latest_output: String::new(),
                };
                table.held.insert(id, stage);
                None
            }
        };
        drop(table);
        if let Some(output) = known {
            responder.report(output);
        } else if let Err(error) = start(responder.clone()) {
            responder.finish(Output::Error(error.to_string()));
        }
    }

    fn dispatch(&self, call: Call, responder: Responder) -> io::Result<()> {
        let setup = &responder.hand.setup;
        if call.tool != Builtin::Bash {
            return in_background(responder, move |responder| tools::run(setup, call, responder));
        }
        let input = tools::parse(call.input)?;
        match lock(&self.shells).entry(call.thread) {
            Entry::Occupied(shell) => shell.get().submit(input, responder),
            Entry::Vacant(slot) => {
                slot.insert(Shell::new(setup, call.thread).map_err(no_thread)?).submit(input, responder)
            }
        }
    }

    pub(crate) fn interrupt(&self, hand: &'static Hand, id: u128) {
        let mut table = lock(&self.table);
        // The call itself may still be on its way.
        let output = match table.held.entry(id).or_insert(CallState::Done(Output::Error(String::new()))) {
            CallState::Running { thread, cancelled, .. } => return self.cancel(*thread, cancelled),
            CallState::Done(output) => output.clone(),
        };
        drop(table);
        Responder { hand, id, cancelled: Arc::default() }.report(output);
    }

    fn cancel(&self, thread: u128, cancelled: &AtomicBool) {
        cancelled.store(true, Ordering::SeqCst);
        lock(&self.shells).get(&thread).map(Shell::wake);
    }

    pub(crate) fn release(&self, id: u128) {
        let mut table = lock(&self.table);
        let Some(stage) = table.held.remove(&id) else { return };
        if table.released.len() == REMEMBERED {
            table.released.pop_first();
        }
        table.released.insert(id);
        if let CallState::Running { thread, cancelled, .. } = stage {
            self.cancel(thread, &cancelled);
        }
    }

    pub(crate) fn retain(&self, kept: &[u128]) {
        let others: Vec<_> = lock(&self.table).held.keys().copied().filter(|id| !kept.contains(id)).collect();
        others.into_iter().for_each(|id| self.release(id));
    }

    pub(crate) fn close_shell(&self, thread: u128) {
        lock(&self.shells).remove(&thread);
    }

    pub(crate) fn latest_output(&self, id: u128) -> String {
        match lock(&self.table).held.get(&id) {
            Some(CallState::Running { latest_output, .. }) => latest_output.clone(),
            _ => String::new(),
        }
    }

    pub(crate) fn any_running(&self) -> bool {
        lock(&self.table).held.values().any(|stage| matches!(stage, CallState::Running { .. }))
    }
}

fn in_background(
    responder: Responder,
    run: impl FnOnce(&Responder) -> io::Result<Output> + Send + 'static,
) -> io::Result<()> {
    let work = move || {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&responder)));
        let outcome = outcome.unwrap_or_else(|_| Err(io::Error::other("sandbox: the tool crashed")));
        responder.finish(outcome.unwrap_or_else(|error| Output::Error(error.to_string())));
    };
    background(work).map(drop).map_err(no_thread)
}

fn no_thread(error: io::Error) -> io::Error {
    context("sandbox: too many processes are running to start this call", error)
}

impl Responder {
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }

    pub(crate) fn set_latest_output(&self, text: String) {
        if let Some(CallState::Running { latest_output, .. }) =
            lock(&self.hand.calls.table).held.get_mut(&self.id)
        {
            *latest_output = text;
        }
    }

    pub(crate) fn finish(self, mut output: Output) {
        if let Output::Text(text) | Output::Error(text) | Output::Ended { stderr: text, .. } = &mut output {
            for notice in git_guard::take_notices() {
                let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                *text += &format!("{gap}[{notice}]");
            }
        }
        // Before, so that the hand never looks idle for a whole linger time; after, to wake who waits for that.
        self.hand.touch();
        if let Some(stage) = lock(&self.hand.calls.table).held.get_mut(&self.id) {
            *stage = CallState::Done(output.clone());
        }
        self.hand.touch();
        self.report(output);
    }

    fn report(&self, output: Output) {
        if let Some(brain) = self.hand.brain() {
            brain.send(&ToBrain::Done { call: self.id, output });
        }
    }
}
