//! Logs go in, and metrics come out. What spans say is checked end to end, with the official OTLP classes.
#![allow(clippy::unwrap_used)]

use reinsman_protocol::{
    Agent, Entry, Event, EventId, Place, ReplyDetail, RequestDetail, Session, Stop, StopReason, ThreadRef,
    Timestamp, ToolOutput, Usage,
};
use reinsman_telemetry::{Error, Telemetry};
use tokio::net::TcpListener;

fn with(vars: &[(&str, &str)]) -> Result<Telemetry, Error> {
    Telemetry::from_vars(|name| vars.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

fn session() -> Session {
    Session::new(Agent::new("agent", "claude-x"), Place::Directory("/project".into()))
}

/// One event a second.
fn show(telemetry: &Telemetry, session: &Session, events: impl IntoIterator<Item = Event>) {
    for (position, event) in (0..).zip(events) {
        let processed_at = Timestamp::from_micros(position as i64 * 1_000_000);
        let thread_id = session.id.primary_thread();
        telemetry
            .observe(session, &Entry { position, id: EventId::random(), thread_id, processed_at, event });
    }
}

fn turn(session: &Session, model: &str) -> [Event; 6] {
    let thread = ThreadRef { session_thread_id: session.id.primary_thread(), agent_name: "agent".into() };
    let stop = Stop { stop_reason: StopReason::EndTurn };
    [
        Event::SessionRunning,
        Event::ThreadRunning(thread.clone()),
        Event::ModelRequestStart { raw: RequestDetail { model: model.into(), weight: 0 } },
        Event::ModelRequestEnd {
            model_request_start_id: EventId::random(),
            is_error: false,
            model_usage: Usage::new(7, 0),
            raw: ReplyDetail::default(),
        },
        Event::ThreadIdle { thread, stop: stop.clone() },
        Event::SessionIdle(stop),
    ]
}

#[track_caller]
fn assert_has(telemetry: &Telemetry, line: &str) {
    let metrics = telemetry.metrics();
    assert!(metrics.lines().any(|it| it.strip_prefix("reinsman_") == Some(line)), "no {line} in\n{metrics}");
}

#[test]
fn a_turn_is_counted_and_timed() {
    let (telemetry, session) = (with(&[]).unwrap(), session());
    show(&telemetry, &session, turn(&session, "a\"b"));
    for line in [
        "sessions_running 0",
        r#"turns_total{thread="primary",outcome="end_turn"} 1"#,
        r#"tokens_total{model="a\"b",type="input"} 7"#,
        r#"model_request_duration_seconds_bucket{model="a\"b",le="0.5"} 0"#,
        r#"model_request_duration_seconds_bucket{model="a\"b",le="1"} 1"#,
    ] {
        assert_has(&telemetry, line);
    }
}

#[test]
fn side_work_that_was_interrupted_is_counted() {
    let (telemetry, session) = (Telemetry::default(), session());
    let cost = serde_json::from_value(7.into()).unwrap();
    show(
        &telemetry,
        &session,
        [Event::SessionRunning, Event::AsideStopped { usage: Usage::new(9, 0), cost }],
    );
    assert_has(&telemetry, r#"tokens_total{model="other",type="input"} 9"#);
    assert_has(&telemetry, &format!(r#"cost_dollars_total{{model="other"}} {}"#, cost.dollars()));
}

#[test]
fn models_beyond_the_limit_share_a_label() {
    let (telemetry, session) = (Telemetry::default(), session());
    (0..100).for_each(|number| show(&telemetry, &session, turn(&session, &format!("model-{number}"))));
    assert_has(&telemetry, r#"model_requests_total{model="other",outcome="ok"} 36"#);
}

#[test]
fn a_log_may_be_joined_at_any_entry_and_leaves_nothing_behind() {
    let (telemetry, session) = (Telemetry::default(), session());
    for start in 0..6 {
        show(&telemetry, &session, turn(&session, "m").into_iter().skip(start));
        assert_has(&telemetry, "sessions_running 0");
    }
    let result = Event::ToolClosed { call: EventId::random(), output: ToolOutput::error("lost") };
    show(&telemetry, &session, [Event::Recovered, result]);
    assert_has(&telemetry, "sessions_running 1");
    assert_has(&telemetry, r#"tool_calls_total{tool="resumed",outcome="error"} 1"#);
    telemetry.forget(session.id);
    assert_has(&telemetry, "sessions_running 0");
}

#[test]
fn a_trace_is_the_sessions_own_unless_a_valid_parent_is_given() {
    let (session, theirs) = (session(), "4bf92f3577b34da6a3ce929d0e0e4736");
    let trace = |parent: &str| with(&[("TRACEPARENT", parent)]).unwrap().trace_id(&session);
    assert_eq!(trace(&format!("00-{theirs}-00f067aa0ba902b7-01")), theirs);
    assert_eq!(
        format!("sesn_{}", trace(&format!("00-{theirs}-0000000000000000-01"))),
        session.id.to_string()
    );
}

#[test]
fn a_setting_that_cannot_be_obeyed_is_refused_by_name() {
    for setting in [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2"),
        ("OTEL_TRACES_SAMPLER", "xray"),
    ] {
        let error = with(&[setting, ("OTEL_TRACES_EXPORTER", "otlp")]).err().unwrap().to_string();
        assert!(error.contains(setting.0) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_costs_only_spans() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let telemetry = with(&[("OTEL_TRACES_EXPORTER", "otlp"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &url)]).unwrap();
    let session = session();
    (0..3000).for_each(|_| show(&telemetry, &session, turn(&session, "m")));
    assert!(!telemetry.metrics().contains("spans_dropped_total 0"));
    tokio::time::pause();
    telemetry.shutdown().await;
}

#[test]
fn only_a_whole_trace_id_in_the_metadata_names_a_trace() {
    let (telemetry, mut session) = (with(&[]).unwrap(), session());
    let (own, named) = (telemetry.trace_id(&session), "ab".repeat(16));
    for (given, expected) in [("42", &own), (&named, &named)] {
        session.metadata.insert("trace_id".into(), given.into());
        assert_eq!(telemetry.trace_id(&session), *expected);
    }
}
