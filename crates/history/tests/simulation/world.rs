//! All that one schedule shares: its clock, its dice, the database and the sandboxes.

use std::{
    collections::BTreeMap,
    fmt::Arguments,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use fastrand::Rng;
use reinsman_protocol::{EventId, Prompt, SessionId};
use tokio::time::{Instant, sleep_until};

use crate::{
    database::Database,
    hands::Hands,
    process::Process,
    server::Server,
    weather::{MAX_SESSIONS, Weather},
};

const LANES: u64 = MAX_SESSIONS as u64 + 1;

/// Milliseconds of virtual time.
pub(crate) type Millis = u64;

/// Whose business a wait is: a session's, or nobody's.
///
/// Tokio wakes the receivers of a `watch` in an order that no seed controls. So each lane draws its waits from
/// dice of its own and ends them on ticks of its own, and that order changes nothing.
pub(crate) type Lane = Option<SessionId>;

pub(crate) struct World {
    pub weather: Weather,
    start: Instant,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub dice: Rng,
    pub database: Database,
    pub hands: Hands,
    /// What the model was sent, by request.
    pub prompts: BTreeMap<EventId, Prompt>,
    pub processes: BTreeMap<usize, Arc<Process>>,
    /// The latest in each place.
    pub servers: BTreeMap<usize, Server>,
    /// Once it is calm, no new fault comes.
    pub is_calm: bool,
    pub tally: Tally,
    pub trace: Option<Vec<String>>,
    lanes: [Rng; LANES as usize],
}

pub(crate) type Tally = BTreeMap<Mark, u64>;

macro_rules! marks {
    ($($mark:ident)*) => {
        /// What is counted, to show that the schedules reach it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Mark { $($mark),* }

        impl Mark {
            pub(crate) const ALL: &[Self] = &[$(Self::$mark),*];
        }
    };
}

marks! {
    Await Crash Drain Pause Lapse StoreError FailedButLanded Fenced Unstorable HandDeath
    Acknowledged Rewind Prompt Preview Call CallCollected Checkpoint Hook ScriptStep ScriptRecovered
}

impl World {
    pub(crate) fn new(seed: u64, is_traced: bool) -> Arc<Self> {
        let mut dice = Rng::with_seed(seed);
        let (weather, lanes) = (Weather::new(seed, &mut dice), std::array::from_fn(|_| dice.fork()));
        let trace = is_traced.then(|| vec![format!("{weather:?}")]);
        let (database, hands, prompts, processes, servers, tally) = Default::default();
        let state =
            State { dice, database, hands, prompts, processes, servers, is_calm: false, tally, trace, lanes };
        Arc::new(Self { weather, start: Instant::now(), state: Mutex::new(state) })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(crate) fn now(&self) -> Millis {
        self.start.elapsed().as_millis() as u64
    }

    pub(crate) async fn wait(&self, lane: Lane, span: Range<Millis>) {
        let span = self.state().lanes[index(lane) as usize].u64(span);
        self.wait_until(lane, self.now() + span).await;
    }

    /// As long as one await takes, which now and then is very long.
    pub(crate) async fn latency(&self, lane: Lane) {
        let is_delayed = self.state().lanes[index(lane) as usize].u32(..1000) < self.weather.delays;
        self.wait(lane, if is_delayed { 50..4000 } else { 0..12 }).await;
    }

    pub(crate) async fn wait_until(&self, lane: Lane, time: Millis) {
        let tick = (time + 1).next_multiple_of(LANES) + index(lane);
        sleep_until(self.start + Duration::from_millis(tick)).await;
    }

    pub(crate) fn roll(&self, range: Range<u64>) -> u64 {
        self.state().dice.u64(range)
    }

    /// Whether a fault with this chance in a thousand comes now.
    pub(crate) fn strikes(&self, chance: u32) -> bool {
        let mut state = self.state();
        !state.is_calm && state.dice.u32(..1000) < chance
    }

    pub(crate) fn mark(&self, mark: Mark) {
        *self.state().tally.entry(mark).or_default() += 1;
    }

    pub(crate) fn note(&self, what: Arguments<'_>) {
        if let Some(trace) = &mut self.state().trace {
            trace.push(format!("{:>7} {what}", self.now()));
        }
    }
}

fn index(lane: Lane) -> u64 {
    lane.map_or(0, |session| session.bits() as u64)
}

/// A broken invariant panics, and the schedule must still be able to say so.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
