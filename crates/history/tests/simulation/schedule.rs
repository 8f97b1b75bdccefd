//! One schedule: clients meddle while faults strike, the faults stop, and then every session must come to rest.

use std::{
    cell::RefCell,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::join_all;
use reinsman_protocol::SessionId;
use tokio::time::timeout;

use crate::{
    agent,
    client::Client,
    follower, invariants,
    server::Server,
    world::{Tally, World},
};

/// Of virtual time, and far more than any session needs.
const PATIENCE: Duration = Duration::from_secs(900);

pub(crate) struct Run {
    pub failure: Option<String>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

thread_local! {
    /// While a schedule runs here, its panics. The runtime survives those of its tasks, so they are noted as they come.
    static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub(crate) fn run(seed: u64, is_traced: bool) -> Run {
    note_panics();
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let world = tokio.block_on(async { World::new(seed, is_traced) });
    panic::catch_unwind(AssertUnwindSafe(|| tokio.block_on(play(&world)))).ok();
    drop(tokio);
    let mut state = world.state();
    // Each of these holds the world.
    (state.processes, state.servers, state.database) = Default::default();
    let failure = PANICS.take().unwrap().into_iter().next();
    Run { failure, tally: std::mem::take(&mut state.tally), trace: state.trace.take().unwrap_or_default() }
}

async fn play(world: &Arc<World>) {
    for place in 0..world.weather.processes {
        tokio::spawn(Server::keep_up(world.clone(), place));
    }
    let (mut clients, mut streams) = (Vec::new(), Vec::new());
    for id in (1..=world.weather.sessions).map(|number| SessionId::from_bits(number as u128)) {
        let (session, seen) =
            (agent::session(id, &world.weather, &mut world.state().dice), Arc::<AtomicU64>::default());
        world.state().database.create(session);
        tokio::spawn(follower::follow(world.clone(), id, seen.clone()));
        clients.push(Client::new(world.clone(), id));
        streams.push((id, seen));
    }
    let storm = async {
        join_all(clients.iter_mut().map(Client::meddle)).await;
        // Now and then the faults outlast the work, so that no later commit makes up for a missed one.
        world.wait(None, if world.roll(0..5) == 0 { 4000..12_000 } else { 0..2000 }).await;
    };
    timeout(PATIENCE, storm).await.expect("a client gets no answer");
    world.state().is_calm = true;
    world.note(format_args!("the faults end"));
    timeout(PATIENCE, join_all(clients.iter_mut().map(Client::see_out))).await.expect("a session never ends");
    until(world, "a lease is never given up", || {
        let state = world.state();
        state.database.rows.values().all(|row| row.holder().is_none())
            && state.processes.values().all(|process| process.frozen_until() + 1000 < world.now())
    })
    .await;
    until(world, "a stream never catches up", || {
        streams
            .iter()
            .all(|(id, seen)| seen.load(Relaxed) == world.state().database.row(*id).log.len() as u64)
    })
    .await;
    let state = world.state();
    for client in clients {
        let row = &state.database.rows[&client.session];
        invariants::nothing_acknowledged_is_lost(row, &client.acknowledged);
        invariants::the_log_is_whole(row);
        let host = &state.servers.values().next().unwrap().machine;
        invariants::the_row_is_a_fold_of_the_log(row, host.clone());
        invariants::prompts_only_grow(row, &state.prompts);
        invariants::the_log_has_what_the_model_saw(row, &state.prompts, host.clone());
        invariants::the_log_is_true_of_the_hands(row, &state.hands);
    }
}

async fn until(world: &World, failure: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            world.wait(None, 1000..1001).await;
        }
    };
    timeout(PATIENCE, wait).await.expect(failure);
}

fn note_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICS.with_borrow_mut(|panics| match panics {
                Some(panics) => {
                    let (message, place) =
                        (info.payload_as_str().unwrap_or_default(), info.location().unwrap());
                    panics.push(format!("{} ({place})", message.replace('\n', " ")));
                }
                None => usual(info),
            })
        }));
    });
    PANICS.set(Some(Vec::new()));
}
