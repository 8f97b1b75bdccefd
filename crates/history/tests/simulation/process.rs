//! A process that may crash, freeze or fall silent at any await.
//!
//! The runtime reaches the world only through its store and its effects. So a process is dead once those never
//! answer again, and frozen while they do not.

use std::{
    future::pending,
    ops::Range,
    sync::{Arc, Mutex, Weak},
};

use reinsman_store::News;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::{
    weather::Engine,
    world::{Lane, Mark, Millis, World, lock},
};

const LEASE: Millis = 5000;

pub(crate) struct Process {
    pub world: Arc<World>,
    pub number: usize,
    /// How far its clock is ahead.
    pub skew: Millis,
    pub news: broadcast::Sender<News>,
    pub death: CancellationToken,
    pub itself: Weak<Self>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    has_exited: bool,
    frozen_until: Millis,
    /// While it renews no leases.
    silence: Range<Millis>,
}

impl Process {
    pub(crate) fn start(world: &Arc<World>, number: usize) -> Arc<Self> {
        const NEWS_BACKLOG: usize = 8;
        let process = Arc::new_cyclic(|itself| Self {
            itself: itself.clone(),
            world: world.clone(),
            number,
            skew: world.roll(0..2000),
            news: broadcast::Sender::new(NEWS_BACKLOG),
            death: CancellationToken::new(),
            health: Mutex::default(),
        });
        world.state().processes.insert(number, process.clone());
        if world.weather.engine == Engine::Postgres {
            tokio::spawn(process.clone().sweep());
        }
        process
    }

    /// It shares this with the processes that it replaces.
    pub(crate) fn place(&self) -> usize {
        self.number % self.world.weather.processes
    }

    /// One await: time passes, and the process may not live through it.
    pub(crate) async fn step(&self, lane: Lane) {
        let world = &self.world;
        world.latency(lane).await;
        self.thaw(lane).await;
        world.mark(Mark::Await);
        if world.strikes(world.weather.crashes) {
            self.crash();
        } else if world.strikes(world.weather.pauses) {
            self.fall_silent();
        }
        self.thaw(lane).await;
    }

    pub(crate) fn holds_leases(&self) -> bool {
        let (now, Health { has_exited, silence, .. }) = (self.world.now(), &*lock(&self.health));
        match self.world.weather.engine {
            Engine::Sqlite => !self.death.is_cancelled(),
            Engine::Postgres => !has_exited && !(silence.start + LEASE..silence.end).contains(&now),
        }
    }

    pub(crate) fn frozen_until(&self) -> Millis {
        lock(&self.health).frozen_until
    }

    pub(crate) fn note(&self, lane: Lane, what: std::fmt::Arguments<'_>) {
        self.world.note(format_args!("p{} s{} {what}", self.number, lane.map_or(0, |it| it.bits())));
    }

    async fn thaw(&self, lane: Lane) {
        while self.world.now() < self.frozen_until() {
            self.world.wait_until(lane, self.frozen_until()).await;
        }
        if self.death.is_cancelled() {
            pending().await
        }
    }

    /// Its leases are free at once.
    pub(crate) fn exit(&self) {
        self.note(None, format_args!("exits"));
        lock(&self.health).has_exited = true;
        self.death.cancel();
    }

    fn crash(&self) {
        self.world.mark(Mark::Crash);
        self.note(None, format_args!("crashes"));
        self.stay_silent_until(Millis::MAX);
        self.death.cancel();
    }

    /// It freezes, or on PostgreSQL may go on working while only its renewals are lost.
    fn fall_silent(&self) {
        let world = self.world.clone();
        let has_renewals = world.weather.engine == Engine::Postgres;
        let (end, freezes) = (world.now() + world.roll(0..3 * LEASE), !has_renewals || world.roll(0..3) > 0);
        self.note(None, format_args!("{} until {end}", if freezes { "freezes" } else { "is cut off" }));
        if freezes {
            world.mark(Mark::Pause);
            lock(&self.health).frozen_until = end;
        }
        let (lapse, news) = (self.stay_silent_until(end) + LEASE, self.news.clone());
        if has_renewals && lapse < end {
            world.mark(Mark::Lapse);
            tokio::spawn(async move {
                world.wait_until(None, if freezes { end } else { lapse.max(world.now()) }).await;
                news.send(News::LeasesLapsed).ok();
            });
        }
    }

    /// Returns when the silence began.
    fn stay_silent_until(&self, end: Millis) -> Millis {
        let (now, silence) = (self.world.now(), &mut lock(&self.health).silence);
        *silence = if silence.contains(&now) { silence.start } else { now }..end.max(silence.end);
        silence.start
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            self.world.wait(None, 2000..2001).await;
            self.thaw(None).await;
            self.news.send(News::Unknown).ok();
        }
    }
}
