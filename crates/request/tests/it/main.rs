use reinsman_request::{
    List, MetadataPatch, Number, Omittable, Request, Text, TextOr, Unread, ViaSerde, read_query, requests,
    unsupported, words,
};
use serde_json::{Value, json};

unsupported!(Ships, "ships");

requests! {
    struct Order { name: Text<1, 4>, note: Omittable<Option<String>>, rest: Delivery }

    struct Delivery { legs: Option<List<TextOr<Speed, Leg>, 0, 3>> }

    enum Leg {
        Walk {},
        Road { speed: Speed, rest: Load },
        Rail(Load),
        Sea(Ships),
    }

    struct Load { boxes: Number<1, 9> }

    struct Search { speeds: Option<Vec<Speed>>, is_late: Option<bool>, rest: Load }
}

words! {
    enum Speed { Slow, Fast }
}

fn order() -> Value {
    let legs =
        json!(["slow", { "type": "road", "speed": "fast", "boxes": 2 }, { "type": "rail", "boxes": 3 }]);
    json!({ "name": "éééé", "legs": legs })
}

fn complaint(json: Value) -> String {
    Unread::<Order>::from(json).read().err().expect("it is refused").to_string()
}

#[test]
fn unions_short_forms_and_shared_fields_are_read() {
    let Order { name, rest, .. } = Unread::from(order()).read().unwrap();
    assert_eq!(name.0, "éééé");
    assert!(matches!(
        rest.legs.unwrap().0[..],
        [
            TextOr::Text(Speed::Slow),
            TextOr::Object(Leg::Road { speed: Speed::Fast, rest: Load { boxes: Number(2) } }),
            TextOr::Object(Leg::Rail(Load { boxes: Number(3) })),
        ]
    ));
}

#[test]
fn null_is_told_from_a_field_that_is_left_out() {
    let note = |json| Unread::<Order>::from(json).read().unwrap().note.0;
    assert_eq!(note(json!({ "name": "a" })), None);
    assert_eq!(note(json!({ "name": "a", "note": null })), Some(None));
    assert_eq!(note(json!({ "name": "a", "note": "b" })), Some(Some("b".into())));
}

#[test]
fn a_complaint_names_its_path() {
    for (leg, start) in [
        (json!({ "type": "rail" }), "legs[1].boxes: is required"),
        (json!({ "type": "rail", "boxes": 10 }), "legs[1].boxes: must be 1 to 9"),
        (json!({ "type": "rail", "boxes": "1" }), "legs[1].boxes: expected a whole number"),
        (
            json!({ "type": "road", "speed": { "type": "fast" }, "boxes": 1 }),
            "legs[1].speed: must be `slow` or",
        ),
        (json!({ "type": "road", "speed": "fast", "rest": { "boxes": 1 } }), "legs[1].rest: unknown field"),
        (json!({ "type": "walk", "boxes": 1 }), "legs[1].boxes: unknown field"),
        (json!({ "type": "sea", "boxes": 1 }), "legs[1].type: reinsman does not support ships"),
        (json!({ "type": "air" }), "legs[1].type: must be `walk` or"),
        (json!({ "rail": { "boxes": 1 } }), "legs[1].type: is required"),
        (json!("walk"), "legs[1]: must be `slow` or `fast`, not `walk`"),
        (json!(7), "legs[1]: expected a string or an object"),
    ] {
        let complaint = complaint(json!({ "name": "a", "legs": ["slow", leg] }));
        assert!(complaint.starts_with(start), "{complaint}");
    }
    assert_eq!(complaint(json!(["a"])), "body: expected an object");
    assert_eq!(complaint(json!({ "name": "a", "legs": vec!["slow"; 4] })), "legs: must have 0 to 3 items");
}

#[test]
fn a_stray_field_is_refused_wherever_it_is_and_its_value_is_not_quoted() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (pointer, path) =
            random.choice([("", ""), ("/legs/1", "legs[1]."), ("/legs/2", "legs[2].")]).unwrap();
        let name = String::from_iter((0..random.usize(1..9)).map(|_| random.uppercase()));
        let mut json = order();
        json.pointer_mut(pointer).unwrap()[&name] = json!("hunter2");
        let complaint = complaint(json);
        assert!(complaint.starts_with(&format!("{path}{name}: unknown field")), "{complaint}");
        assert!(!complaint.contains("hunter2"));
    }
}

#[test]
fn a_query_is_read_from_text() {
    let read = |query: &str| {
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        read_query::<Search>(pairs.map(|(name, value)| (name.into(), value.into())).collect())
    };
    let search = read("speeds[]=slow&boxes=2&speeds=fast&is_late=true").unwrap();
    assert_eq!(search.speeds.unwrap(), [Speed::Slow, Speed::Fast]);
    assert_eq!((search.is_late, search.rest.boxes.0), (Some(true), 2));
    assert_eq!(read("speeds=slow&boxes=1").unwrap().speeds.unwrap(), [Speed::Slow]);
    for (query, start) in [
        ("boxes=1&boxes=2", "boxes: is given more than once"),
        ("boxes=-1", "boxes: expected a whole number"),
        ("boxes=1&speeds=slow&speeds=warp", "speeds: must be `slow` or `fast`"),
        ("boxes=1&colour=red", "colour: unknown query parameter"),
    ] {
        assert!(read(query).err().unwrap().to_string().starts_with(start), "{query}");
    }
}

#[test]
fn a_patch_sets_and_deletes_keys_within_the_limits() {
    let patched = |patch: Value| {
        let mut metadata = [("old".into(), "1".into())].into();
        Unread::<MetadataPatch>::from(patch).read()?.apply(&mut metadata).map(|()| json!(metadata))
    };
    assert_eq!(patched(json!({ "old": null, "new": "" })).unwrap(), json!({ "new": "" }));
    assert_eq!(patched(Value::Null).unwrap(), json!({ "old": "1" }));
    let too_many = patched((0..16).map(|key| (key.to_string(), "")).collect()).unwrap_err();
    assert_eq!(too_many.to_string(), "metadata: may hold at most 16 pairs");
    assert_eq!(patched(json!({ "key": 1 })).unwrap_err().code(), Some("invalid_metadata"));
}

#[test]
fn a_type_from_elsewhere_keeps_the_form_that_serde_gives_it() {
    let read = |json| Unread::<ViaSerde<Vec<Result<bool, String>>>>::from(json).read().map(|it| it.0);
    assert_eq!(read(json!([{ "Ok": true }])).unwrap(), [Ok(true)]);
    assert_eq!(read(json!([{ "Err": 1 }])).unwrap_err().to_string(), "[0].Err: expected a string");
}

#[test]
fn a_schema_has_shared_fields_in_place_and_no_unsupported_variant() {
    let mut types = schemars::SchemaGenerator::default();
    assert_eq!(Order::schema(&mut types), json!({ "$ref": "#/$defs/Order" }));
    let order = &types.definitions()["Order"];
    assert_eq!(Vec::from_iter(order["properties"].as_object().unwrap().keys()), ["name", "note", "legs"]);
    assert_eq!(order["required"], json!(["name"]));
    let legs = types.definitions()["Leg"]["oneOf"].as_array().unwrap();
    let tags = Vec::from_iter(legs.iter().map(|leg| &leg["properties"]["type"]["const"]));
    assert_eq!(tags, ["walk", "road", "rail"]);
    assert_eq!(legs[1]["required"], json!(["type", "speed", "boxes"]));
}
