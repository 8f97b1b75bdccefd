//! A client that streams a session from any process, and goes on from its place when the stream breaks.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use reinsman_protocol::{Event, EventId, SessionId, ThreadId, text_of};
use reinsman_runtime::Update;

use crate::{
    invariants,
    server::Server,
    world::{Mark, World},
};

/// `seen` counts the entries that it has been shown.
pub(crate) async fn follow(world: Arc<World>, session: SessionId, seen: Arc<AtomicU64>) {
    let mut open_requests = BTreeMap::<ThreadId, EventId>::new();
    loop {
        let server = Server::any(&world).await;
        let sessions = server.runtime.sessions_of(&Default::default());
        let Some(Ok(handle)) = server.serve(sessions.get(session)).await else {
            world.wait(Some(session), 1..100).await;
            continue;
        };
        let mut follower = handle.follow(seen.load(Relaxed));
        let mut previews = BTreeMap::<EventId, String>::new();
        server.machine.process.note(Some(session), format_args!("is followed from {seen:?}"));
        while let Some(Ok(update)) = server.serve(follower.next()).await {
            match update {
                Update::Entry(entry) => {
                    assert_eq!(entry.position, seen.fetch_add(1, Relaxed), "a stream skips or repeats");
                    invariants::is_on_disk(world.state().database.row(session), &entry);
                    match &entry.event {
                        Event::ModelRequestStart { .. } => {
                            _ = open_requests.insert(entry.thread_id, entry.id)
                        }
                        Event::ModelRequestEnd { .. } => _ = open_requests.remove(&entry.thread_id),
                        Event::AgentMessage { content } if let Some(shown) = previews.get(&entry.id) => {
                            assert!(text_of(content).starts_with(shown), "a preview has a gap");
                        }
                        _ => {}
                    }
                }
                Update::Started { thread, event, .. } => {
                    let is_due = open_requests.get(&thread).is_some_and(|request| request.part(0) == event);
                    assert!(is_due, "a preview is shown outside its request");
                    world.mark(Mark::Preview);
                    previews.insert(event, String::new());
                }
                Update::Text { event, text, .. } => {
                    previews.get_mut(&event).expect("a preview is shown without its start").push_str(&text)
                }
                Update::Output { .. } => {}
                Update::Deleted => panic!("a stream says that its session is deleted"),
            }
            if world.strikes(20) {
                world.wait(Some(session), 0..2000).await;
            }
        }
        drop(follower);
        world.wait(Some(session), 0..1000).await;
    }
}
