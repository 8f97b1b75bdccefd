use reinsman_protocol::{Awaited, Refusal, ThreadId, ToolOutput};
use reinsman_store::Error;

use super::Site;
use crate::*;

#[tokio::test]
async fn an_interrupt_closes_only_the_calls_of_the_thread_that_it_names() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let awaited = [(); 2].map(|()| Awaited {
        call: EventId::random(),
        thread: Some(ThreadId::random()),
        confirmation: false,
        result: true,
        from_worker: false,
    });
    let summary = Summary { awaited: awaited.to_vec(), ..Summary::default() };
    store.commit(vec![Write::Append { lease, entries: Vec::new(), summary }]).await.unwrap();
    let send = async |session_thread_id, answered: Awaited| {
        let output = ToolOutput::new(Vec::new(), false);
        let events = [
            Event::UserInterrupt { session_thread_id },
            Event::UserCustomToolResult { custom_tool_use_id: answered.call, output },
        ];
        store
            .commit(vec![Write::Enqueue { session: lease.session, inputs: events.map(Input::new).into() }])
            .await
    };
    let [first, second] = awaited;
    for (named, answered) in [(None, second), (first.thread, first)] {
        assert!(matches!(send(named, answered).await, Err(Error::Refused(Refusal::NoResultAwaited(_)))));
    }
    send(first.thread, second).await.unwrap();
}
