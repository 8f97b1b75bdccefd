//! The hand's side of keeping directories in step with a brain that shares no file system with it.

use std::{
    collections::HashMap,
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use reinsman_hand::{Setup, Step, Stream, Transfer, lock, mirror::Replica};

use crate::background;

/// What is agreed with one brain, by root.
#[derive(Clone, Default)]
pub(crate) struct Copies(Arc<Mutex<HashMap<PathBuf, Replica>>>);

impl Copies {
    pub(crate) fn start(&self, setup: &'static Setup, transfer: Transfer, stream: Stream) {
        let copies = self.clone();
        // Without a thread the stream is dropped, which the brain reads as an error.
        let _ = background(move || stream.end(copies.take_step(setup, transfer, &stream)));
    }

    fn take_step(&self, setup: &Setup, transfer: Transfer, stream: &Stream) -> io::Result<()> {
        let Transfer { root, is_directory, step } = transfer;
        if is_directory {
            fs::create_dir_all(&root)?;
        }
        let mut replicas = lock(&self.0);
        let replica = replicas.entry(root).or_insert_with_key(|root| {
            let mut replica = Replica::new(root.clone());
            replica
                .skipped
                .extend(setup.roots.iter().filter_map(|other| other.strip_prefix(root).ok().map(Into::into)));
            replica
        });
        match step {
            Step::Tell => replica.tell(stream),
            Step::Learn => replica.learn(stream),
            Step::Send => replica.send(stream),
            Step::Receive => replica.receive(stream),
        }
    }
}
