//! The fuzzer builds its logs from the stock, so it never tries a kind of event that is missing there.

use reinsman_protocol::Event;

#[test]
fn the_stock_has_each_kind_of_event_but_the_first() {
    let lines = include_str!("../../../fuzz/stock/log.jsonl").lines();
    let kinds = Vec::from_iter(lines.map(|line| serde_json::from_str::<Event>(line).expect(line).kind()));
    let missing =
        Vec::from_iter(Event::KINDS.iter().map(|(kind, _)| *kind).filter(|kind| !kinds.contains(kind)));
    assert_eq!(missing, ["session.created"]);
}
