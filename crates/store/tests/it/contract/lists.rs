use reinsman_protocol::{AgentId, Attachment, MemoryAccess, Resource, ResourceId, ResourceSource};
use reinsman_store::{Order, Page, SessionFilter, SessionQuery, StoredSession};

use super::Site;
use crate::*;

#[tokio::test]
async fn paging_through_any_filter_gives_what_a_scan_would() {
    let site = Site::new();
    let store = &*site.connect();
    let mut random = fastrand::Rng::with_seed(7);
    let agents = [AgentId::random(), AgentId::random()];
    let mut all = Vec::new();
    for _ in 0..60 {
        let mut session = Session { created_at: Timestamp::from_micros(random.i64(0..12)), ..session() };
        (session.agent.id, session.agent.version) = (agents[random.usize(..2)], random.u32(1..3));
        if random.u8(..4) == 0 {
            session.place = Place::Directory("/project".into());
        }
        session.resources.extend(["one", "two"].into_iter().filter(|_| random.bool()).map(attached));
        session.title = random.choice([None, Some("Größe 100%".into()), Some("grow 1000".into())]).flatten();
        let id = session.id;
        let mut writes = vec![Write::CreateSession(Box::new(session))];
        match random.u8(..3) {
            0 => writes.push(Write::Enqueue { session: id, inputs: vec![message("go")] }),
            1 => writes.push(Write::ArchiveSession { session: id, at: Timestamp::now() }),
            _ => {}
        }
        store.commit(writes).await.unwrap();
        all.push(store.session(id).await.unwrap().unwrap());
    }
    all.sort_by_key(key);

    for _ in 0..200 {
        let statuses = [Status::Idle, Status::Running, Status::Terminated];
        let mut query = SessionQuery {
            agent: random.bool().then(|| (agents[0], random.bool().then_some(2))),
            memory_store: random.bool().then(|| "one".into()),
            statuses: statuses.into_iter().filter(|_| random.bool()).collect(),
            include_archived: random.bool(),
            include_directories: random.bool(),
            filter: SessionFilter {
                search: ["", "", "GRÖSSE", "100%", "gr 100", "g_o", "/project"][random.usize(..7)].into(),
                is_served: random.bool().then(|| random.bool()),
                ..SessionFilter::default()
            },
            page: Page {
                order: if random.bool() { Order::OldestFirst } else { Order::NewestFirst },
                after: None,
                limit: random.usize(1..9),
                since: random.bool().then(|| Timestamp::from_micros(random.i64(0..6))),
                until: random.bool().then(|| Timestamp::from_micros(random.i64(4..12))),
            },
        };
        let mut expected: Vec<_> = all.iter().filter(|stored| matches(&query, stored)).map(key).collect();
        if query.page.order == Order::NewestFirst {
            expected.reverse();
        }
        for page in expected.chunks(query.page.limit).chain([&[][..]]) {
            let found = store.sessions(query.clone()).await.unwrap();
            assert_eq!(found.iter().map(key).collect::<Vec<_>>(), page, "{query:?}");
            query.page.after = page.last().copied();
        }
    }
}

fn key(stored: &StoredSession) -> (Timestamp, SessionId) {
    (stored.session.created_at, stored.session.id)
}

fn attached(memory_store: &str) -> Resource {
    let (name, description, instructions, mount_path, at) = Default::default();
    let (memory_store_id, access) = (memory_store.into(), MemoryAccess::ReadOnly);
    let source =
        ResourceSource::MemoryStore(Attachment { memory_store_id, access, name, description, instructions });
    Resource { id: ResourceId::random(), mount_path, created_at: at, updated_at: at, source }
}

fn matches(query: &SessionQuery, stored: &StoredSession) -> bool {
    let Session { agent, place, created_at, resources, .. } = &stored.session;
    let mut stores = resources.iter().filter_map(Resource::as_memory_store);
    query.agent.is_none_or(|(id, version)| id == agent.id && version.is_none_or(|it| it == agent.version))
        && query.memory_store.as_ref().is_none_or(|id| stores.any(|store| store.memory_store_id == *id))
        && (query.statuses.is_empty() || query.statuses.contains(&stored.status))
        && (query.include_archived || stored.archived_at.is_none())
        && (query.include_directories || matches!(place, Place::Environment(_)))
        && query.filter.admits(stored)
        && query.page.since.is_none_or(|since| since <= *created_at)
        && query.page.until.is_none_or(|until| *created_at <= until)
}
