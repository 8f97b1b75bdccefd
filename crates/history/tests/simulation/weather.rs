//! What may go wrong in one schedule. Each leaves some faults out, so that no remedy always covers for another.

use fastrand::Rng;

pub(crate) const MAX_PROCESSES: usize = 3;
pub(crate) const MAX_SESSIONS: usize = 3;

#[derive(Debug)]
pub(crate) struct Weather {
    pub engine: Engine,
    pub processes: usize,
    pub sessions: usize,
    /// These are chances in a thousand, at each await.
    pub crashes: u32,
    pub pauses: u32,
    pub delays: u32,
    pub store_errors: u32,
    pub hand_deaths: u32,
    /// For each process, once.
    pub drains: u32,
    pub rewinds: bool,
    pub hooks: bool,
    pub scripts: bool,
    /// These logs are short, so a quarter of the schedules take checkpoints very often.
    pub checkpoint_interval: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    /// Leases end with their process. Others hear of each commit, but not of what it changed.
    Sqlite,
    /// A cluster. Leases run out in silence. News names sessions and may be lost, so a sweep follows it.
    Postgres,
}

impl Weather {
    pub(crate) fn new(seed: u64, dice: &mut Rng) -> Self {
        let mut chance = |most| if dice.bool() { dice.u32(1..=most) } else { 0 };
        Self {
            crashes: chance(20),
            pauses: chance(20),
            delays: chance(100),
            store_errors: chance(100),
            hand_deaths: chance(200),
            drains: chance(1000),
            engine: if dice.bool() { Engine::Sqlite } else { Engine::Postgres },
            processes: dice.usize(1..=MAX_PROCESSES),
            sessions: dice.usize(1..=MAX_SESSIONS),
            rewinds: dice.u8(..3) == 0,
            hooks: seed % 5 == 1,
            scripts: matches!(seed % 7, 1 | 2),
            checkpoint_interval: if seed % 4 == 1 { dice.u64(1..30) } else { u64::MAX },
        }
    }

    /// Otherwise nobody looks for orphans, which would hide a lost wake-up.
    pub(crate) fn has_orphans(&self) -> bool {
        self.engine == Engine::Postgres || self.crashes + self.store_errors + self.drains > 0
    }
}
