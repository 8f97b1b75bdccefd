const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../server/openapi.json");

#[test]
fn the_served_description_is_that_of_the_routes() {
    let made = format!("{}\n", reinsman_server::describe_api());
    if std::fs::read_to_string(PATH).unwrap() != made {
        std::fs::write(PATH, made).unwrap();
        panic!("crates/server/openapi.json was stale, and has been made again. Commit it.");
    }
}
