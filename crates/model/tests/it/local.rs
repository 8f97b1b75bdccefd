//! Downloads, and the life of `llama-server`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use reinsman_model::{Models, Settings};
use reinsman_protocol::{Body, ModelErrorKind as Kind, ReplyPart, ToolOutput};
use serde_json::json;

use crate::{
    mock::{Answer, Mock, ask, prompt},
    requests::result,
};

/// Of `abcdef`.
const SHA256: &str = "bef57ec7f53a6d40beb640a780a639c83bc29ac8a9816f1fc6c5c6dcd93c4721";

pub(crate) fn install(data_dir: &Path, name: &str, script: &str) {
    let path = data_dir.join("tools/bin").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Another test's child could inherit a file that this process writes, and keep it from being run.
    let mut write = std::process::Command::new("sh");
    write.args(["-c", r##"printf '#!/bin/sh\n%s\n' "$1" > "$0""##]).arg(&path).arg(script).status().unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn listing() -> Answer {
    let file = |name| json!({"rfilename": name, "size": 6, "lfs": {"sha256": SHA256}});
    let files = ["../m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf", "m-Q8_0.gguf", "model-Q4_K_M.gguf"].map(file);
    Answer::json(200, &json!({"sha": "abc", "siblings": files}))
}

/// Why the model did not start, with a server that only says what it was asked to load.
async fn failure(hub: &Mock, data_dir: &Path, name: &str) -> String {
    let mut settings = hub.settings();
    settings.data_dir = data_dir.into();
    install(data_dir, "llama-server", r#"read -r model < "$2"; echo "cannot load $model" >&2; exit 1"#);
    Models::new(settings).get(name).await.err().unwrap().message
}

#[tokio::test]
async fn a_download_resumes_keeps_the_token_from_the_cdn_and_is_not_repeated() {
    let cdn = Mock::new([Answer::bytes("abc"), Answer { status: 206, ..Answer::bytes("def") }]).await;
    let redirect = Answer::json(302, &json!({})).with("location", &cdn.url);
    let hub = Mock::new([listing(), redirect.clone(), listing(), redirect]).await;
    let directory = tempfile::tempdir().unwrap();
    assert!(failure(&hub, directory.path(), "local/org/repo").await.contains("ended early"));
    assert!(!directory.path().join("models/org/repo/model-Q4_K_M.gguf").exists());
    for _ in 0..2 {
        assert!(failure(&hub, directory.path(), "local/org/repo").await.contains("cannot load abcdef"));
    }
    let (hub, cdn) = (hub.requests(), cdn.requests());
    assert_eq!((hub.len(), hub[3].path.as_str()), (4, "/org/repo/resolve/abc/model-Q4_K_M.gguf"));
    assert!(hub[3].headers.contains_key("authorization") && !cdn[1].headers.contains_key("authorization"));
    assert_eq!(cdn[1].headers["range"], "bytes=3-");
}

#[tokio::test]
async fn a_busy_hub_is_asked_again_when_it_says() {
    let answer = |status| Answer::json(status, &json!({}));
    for (answer, kind, seconds) in [
        (answer(429).with("ratelimit", r#""pages";r=9;t=200, "api";r=0;t=55"#), Kind::RateLimited, Some(55)),
        (answer(503).with("retry-after", "7"), Kind::Transient, Some(7)),
        (answer(500).with("ratelimit", r#""api";r=499;t=55"#), Kind::Transient, None),
        (answer(410), Kind::Rejected, None),
    ] {
        let (hub, directory) = (Mock::new([answer]).await, tempfile::tempdir().unwrap());
        let mut settings = hub.settings();
        settings.data_dir = directory.path().into();
        settings.env.remove("HF_TOKEN");
        install(directory.path(), "llama-server", "exit 1");
        let error = Models::new(settings).get("local/org/repo").await.err().unwrap();
        assert_eq!((error.kind, error.retry_after.map(|wait| wait.as_secs())), (kind, seconds));
        assert_eq!(error.message.contains("HF_TOKEN"), kind == Kind::RateLimited, "{}", error.message);
    }
}

#[tokio::test]
async fn a_model_that_cannot_be_had_says_what_to_do() {
    for (name, answers, advice) in [
        ("local/org/repo", vec![Answer::json(403, &json!({}))], "--model local//path/to/model.gguf"),
        ("local/org/repo:Q2_K", vec![listing()], "it has m-Q8_0.gguf, model-Q4_K_M.gguf"),
        ("local/org/repo:q8_0", vec![listing(), Answer::bytes("ABCDEF")], "does not match its checksum"),
        ("local/./absent.gguf", vec![listing()], "there is no file ./absent.gguf"),
    ] {
        let message = failure(&Mock::new(answers).await, tempfile::tempdir().unwrap().path(), name).await;
        assert!(message.contains(advice), "{message}");
    }
    let missing = Models::new(Settings::default()).get("local/org/repo").await.err().unwrap();
    assert!(missing.message.contains("install llama.cpp"));
}

/// The start of a GGUF file: a list of strings, and then the window that the model was trained for.
fn header(trained: u32) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let [uint32, string, array] = [4_u32, 8, 9].map(u32::to_le_bytes);
    let start = [&b"GGUF"[..], &3_u32.to_le_bytes(), &0_u64.to_le_bytes(), &2_u64.to_le_bytes()].concat();
    let tags = [&text("general.tags")[..], &array, &string, &1_u64.to_le_bytes(), &text("chat")].concat();
    [&start[..], &tags, &text("llama.context_length"), &uint32, &trained.to_le_bytes()].concat()
}

async fn window_of(file: &[u8]) -> u64 {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.gguf");
    fs::write(&path, file).unwrap();
    let name = format!("local/{}", path.display());
    let models = Models::new(Settings::default());
    models.inquire(&name).await;
    models.facts(&name).window_tokens
}

#[tokio::test]
async fn the_window_is_no_larger_than_the_file_says_and_a_damaged_header_does_no_harm() {
    assert_eq!(window_of(&header(8192)).await, 8192);
    assert_eq!(window_of(&header(1 << 20)).await, 32_768);
    let mut dice = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut file = header(8192);
        let place = dice.usize(..file.len());
        match dice.bool() {
            true => file.truncate(place),
            false => file[place] = dice.u8(..),
        }
        assert!((1..=32_768).contains(&window_of(&file).await));
    }
}

#[tokio::test]
#[ignore = "needs llama-server on PATH, and SMOL_GGUF naming the file that tests/local_model/make_model.py writes"]
async fn a_real_model_calls_a_tool_and_answers_after_its_server_was_killed() {
    let directory = tempfile::tempdir().unwrap();
    let mut settings = Settings::from_env(directory.path().into());
    let (name, pid_file) = (format!("local/{}", settings.env["SMOL_GGUF"]), directory.path().join("pid"));
    let path = settings.env.remove("PATH").unwrap();
    let script = format!(r#"echo $$ > '{}'; PATH='{path}' exec llama-server "$@""#, pid_file.display());
    install(directory.path(), "llama-server", &script);
    let template = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/local_model/tools.jinja");
    settings.local.chat_template = Some(template.into());
    settings.local.context_tokens = Some(4096);
    settings.local.server_args = ["--temp", "0", "--threads", "1"].map(String::from).into();
    let models = Models::new(settings);

    let parts = ask(&models, &name, &prompt([])).await.unwrap().parts;
    let [ReplyPart::Call(call)] = &parts[..] else { panic!("{parts:?}") };
    assert_eq!(json!([call.name, call.input]), json!(["bash", {"command": "ls"}]));

    let pid = fs::read_to_string(pid_file).unwrap().trim().parse().unwrap();
    let pid = rustix::process::Pid::from_raw(pid).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    let ended = rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
    rustix::process::waitid(rustix::process::WaitId::Pid(pid), ended).unwrap();

    let history = [Body::Assistant(parts.clone()), result(&call.id, ToolOutput::text("a.txt"))];
    let answer = ask(&models, &name, &prompt(history)).await.unwrap();
    assert!(matches!(answer.parts[..], [ReplyPart::Text(_)]), "{answer:?}");
}
