use std::{collections::HashMap, thread, time::Duration};

use reinsman_snapshot::{Error, Scope, Worth};

use crate::{Rig, noise};

#[test]
fn collection_keeps_what_is_wanted_or_recent_and_nothing_else() {
    let rig = Rig::new(Scope::Own);
    rig.write("shared", "both");
    let first = rig.take();
    rig.write("a", noise(1, 4 << 20));
    let second = rig.take();
    rig.snapshots.collect(HashMap::new(), Duration::from_secs(600)).unwrap();
    assert!(rig.snapshots.has(second).unwrap());

    rig.snapshots.collect([(first, Worth::Moment)].into(), Duration::ZERO).unwrap();
    assert!(matches!(rig.snapshots.leaves(second), Err(Error::Gone(_))));
    assert!(rig.snapshots.bytes() < 200_000);
    assert_eq!(rig.snapshots.leaves(rig.take()).unwrap().len(), 2);
    assert_eq!(rig.snapshots.count_damage().unwrap(), 0);
}

#[test]
fn over_its_budget_the_store_gives_up_the_least_worth_first() {
    let rig = Rig::with_budget(Scope::Own, 8 << 20);
    let worths = [Worth::Needed, Worth::Milestone].into_iter().chain([Worth::Moment; 10]);
    let take = |(seed, worth)| {
        rig.write("f", noise(seed, 1 << 20));
        (rig.take(), worth)
    };
    let all = Vec::from_iter((0..).zip(worths).map(take));
    assert!(rig.snapshots.needs_thinning());
    rig.snapshots.collect(all.iter().copied().collect(), Duration::from_secs(3600)).unwrap();
    assert!(rig.snapshots.bytes() <= 6 << 20);
    let kept = Vec::from_iter(all.iter().map(|&(id, _)| rig.snapshots.has(id).unwrap()));
    assert!(kept[0] && kept[1] && !kept[2] && kept[11] && kept[2..].is_sorted(), "{kept:?}");
}

#[test]
fn a_snapshot_taken_during_a_collection_is_whole() {
    let rig = Rig::new(Scope::Own);
    let version = |seed: u64| rig.write("f", noise(seed % 3, 1 << 20));
    for round in 0..12 {
        version(round);
        let erased = rig.take();
        version(round + 1);
        let kept = rig.take();
        thread::scope(|scope| {
            // Only the first is old enough to go.
            let database = rusqlite::Connection::open(rig.database()).unwrap();
            database.execute("UPDATE snapshots SET used_at = 0 WHERE id = ?1", [erased.as_bytes()]).unwrap();
            scope.spawn(|| {
                rig.snapshots.collect([(kept, Worth::Needed)].into(), Duration::from_secs(600)).unwrap()
            });
            version(round);
            rig.take();
        });
        assert_eq!(rig.snapshots.count_damage().unwrap(), 0, "round {round}");
    }
}
