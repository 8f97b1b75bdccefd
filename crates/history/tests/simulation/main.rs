//! The real runtime and harness among simulated processes, store, sandboxes, models and clients, on virtual time.
//!
//! A seed decides everything. `SCHEDULES` says how many seeds to try; `SEED` runs one, and prints its steps.
#![allow(clippy::unwrap_used)]

mod agent;
mod client;
mod database;
mod follower;
mod hands;
#[path = "../../../harness/tests/it/hook_outputs.rs"]
mod hook_outputs;
mod invariants;
mod machine;
mod model;
mod performer;
#[path = "../../../harness/tests/it/prefix.rs"]
mod prefix;
mod process;
mod schedule;
mod scripts;
mod server;
mod store;
#[path = "../../../harness/tests/it/validity.rs"]
mod validity;
mod weather;
mod world;

use std::{collections::BTreeMap, sync::Mutex, thread};

use crate::world::{Mark, Tally, lock};

const MAX_FAILURES: usize = 5;
/// Always run, for the rare bugs that they reach. `scripts/plant-bugs` shows whether they still do.
const RARE_SEEDS: [u64; 4] = [1909, 2975, 10_408, 23_975];

#[test]
fn every_schedule_keeps_the_invariants() {
    if let Some(seed) = number("SEED") {
        let run = schedule::run(seed, true);
        println!("{}", run.trace.join("\n"));
        return assert_eq!(run.failure, None, "seed {seed}");
    }
    let count = number("SCHEDULES").unwrap_or(200);
    let seeds = Mutex::new(RARE_SEEDS.into_iter().filter(|&seed| seed >= count).chain(0..count));
    let (next_seed, tally, failures) =
        (|| lock(&seeds).next(), Mutex::new(Tally::new()), Mutex::new(BTreeMap::new()));
    let work = || {
        while let Some(seed) = next_seed()
            && lock(&failures).len() < MAX_FAILURES
        {
            let run = schedule::run(seed, false);
            lock(&failures).extend(run.failure.map(|failure| (seed, failure)));
            run.tally.into_iter().for_each(|(mark, count)| *lock(&tally).entry(mark).or_default() += count);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    let (tally, failures) = (lock(&tally), lock(&failures));
    let report = String::from_iter(failures.iter().map(|(seed, failure)| format!("\nSEED={seed} {failure}")));
    assert!(failures.is_empty(), "these seeds break an invariant:{report}");
    println!("{count} schedules: {tally:#?}");
    assert_eq!(Vec::from_iter(tally.keys().copied()), Mark::ALL, "some of these never happened");
}

#[test]
fn a_seed_gives_the_same_steps_every_time() {
    for seed in 0..40 {
        assert!(schedule::run(seed, true).trace == schedule::run(seed, true).trace, "seed {seed}");
    }
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}
