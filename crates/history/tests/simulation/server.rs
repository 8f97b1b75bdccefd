//! Keeps a runtime up in each place, as a service manager would, and now and then drains one.

use std::{future::pending, sync::Arc, time::Duration};

use reinsman_runtime::Runtime;

use crate::{
    machine::Machine,
    process::Process,
    world::{Mark, World},
};

#[derive(Clone)]
pub(crate) struct Server {
    pub machine: Arc<Machine>,
    pub runtime: Runtime,
}

impl Server {
    pub(crate) async fn keep_up(world: Arc<World>, place: usize) {
        for number in (place..).step_by(world.weather.processes) {
            let process = Process::start(&world, number);
            if process.death.run_until_cancelled(Self::live(process.clone())).await.is_some() {
                process.exit();
            }
            world.wait(None, 0..3000).await;
        }
    }

    /// As a load balancer picks one, dead or alive.
    pub(crate) async fn any(world: &World) -> Self {
        loop {
            let place = world.roll(0..world.weather.processes as u64) as usize;
            if let Some(server) = world.state().servers.get(&place) {
                return server.clone();
            }
            world.wait(None, 0..100).await;
        }
    }

    /// `None` if the process dies first.
    pub(crate) async fn serve<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.machine.process.death.run_until_cancelled(work).await
    }

    async fn live(process: Arc<Process>) {
        let world = process.world.clone();
        let Ok(machine) = Machine::start(process.clone()).await.map(Arc::new) else { return };
        let runtime = Runtime::new(process.clone(), machine.clone());
        if world.weather.has_orphans() {
            tokio::spawn(runtime.clone().finish_orphans());
        }
        world.state().servers.insert(process.place(), Self { machine, runtime: runtime.clone() });
        world.wait(None, 0..20_000).await;
        if !world.strikes(world.weather.drains) {
            pending().await
        }
        world.mark(Mark::Drain);
        process.note(None, format_args!("drains"));
        runtime.drain(Duration::from_millis(world.roll(0..4000))).await;
        process.step(None).await;
    }
}
