//! Servers built on the official SDKs. They need `python3` with `mcp`, and `mcp-server-everything`, on `PATH`.

use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, Method, Request};
use http_body_util::{BodyExt, Full};
use reinsman_connectors::{Http, McpClient};
use reinsman_protocol::{Block, Object, ToolOutput, text_of};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    process::{Child, Command},
};

use crate::{PNG, Reply, assert_fails, body_of, json_reply, object};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/server.py");
const NEEDS_PYTHON: &str = "this test needs `python3` with the `mcp` package";

fn spawn(command: &[&str]) -> std::io::Result<Child> {
    Command::new(command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}

fn stdio(command: &'static [&str]) -> McpClient {
    let children = Arc::new(Mutex::new(Vec::new()));
    McpClient::stdio(move || {
        std::future::ready(spawn(command).map(|mut child| {
            let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
            children.lock().unwrap().push(child);
            pipes
        }))
    })
}

/// The Python server over HTTP, and the way to it.
struct Python {
    _child: Child,
    address: String,
    session: Mutex<Option<HeaderValue>>,
    refuses_initialize: bool,
}

impl Python {
    async fn start(mode: &str, refuses_initialize: bool) -> (McpClient, Arc<Self>) {
        let mut child = spawn(&["python3", SERVER, mode]).expect(NEEDS_PYTHON);
        let port = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();
        let address = format!("127.0.0.1:{}", port.expect(NEEDS_PYTHON));
        let python = Arc::new(Self { _child: child, address, session: Mutex::default(), refuses_initialize });
        (McpClient::remote(format!("http://{}/mcp", python.address), [], python.clone()), python)
    }
}

#[async_trait]
impl Http for Python {
    async fn send(&self, mut request: Request<Bytes>) -> Reply {
        if self.refuses_initialize && body_of(&request)["method"] == "initialize" {
            return json_reply(&json!({"error": {"code": -32601, "message": "method not found"}}));
        }
        *self.session.lock().unwrap() = request.headers().get("mcp-session-id").cloned();
        *request.uri_mut() = "/mcp".parse().unwrap();
        request.headers_mut().insert("host", self.address.parse().unwrap());
        let socket = hyper_util::rt::TokioIo::new(TcpStream::connect(&self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        let response = sender.send_request(request.map(Full::new)).await.unwrap();
        Ok(response.map(|body| body.map_err(std::io::Error::other).boxed_unsync()))
    }
}

async fn add(client: &McpClient) -> ToolOutput {
    client.call("add", &object(json!({"a": 1, "b": 2}))).await
}

async fn exercise(client: &McpClient) {
    let tools = client.tools().await.expect(NEEDS_PYTHON);
    assert_eq!((tools.len(), &*tools[0].name, &*tools[0].description), (5, "add", "Adds two numbers."));
    assert_eq!(tools[0].input_schema["required"], json!(["a", "b"]));
    assert_eq!(add(client).await, ToolOutput::text("3"));
    assert_fails(&client.call("add", &Object::new()).await, "required");
    assert_fails(&client.call("missing", &Object::new()).await, "missing");
    let picture = client.call("picture", &object(json!({"png": PNG}))).await;
    assert!(matches!(picture.content[..], [Block::Image { .. }]), "{picture:?}");

    let wait_until = async |event| client.call("wait_until", &object(json!({"event": event}))).await;
    let no_input = Object::new();
    tokio::select! {
        output = client.call("hang", &no_input) => panic!("{output:?}"),
        _ = wait_until("started") => {}
    }
    assert_eq!(wait_until("cancelled").await, ToolOutput::text("cancelled"));
}

#[tokio::test]
async fn the_python_sdk_works_over_stdio_and_is_started_again_after_dying() {
    let client = stdio(&["python3", SERVER]);
    exercise(&client).await;
    assert_fails(&client.call("die", &Object::new()).await, "may or may not have run");
    assert_eq!(add(&client).await, ToolOutput::text("3"));
}

#[tokio::test]
async fn the_python_sdk_works_over_http_and_after_its_session_ends() {
    for mode in ["stream", "json"] {
        let (client, python) = Python::start(mode, false).await;
        exercise(&client).await;
        let session = python.session.lock().unwrap().clone().unwrap();
        let end = Request::builder().method(Method::DELETE).header("mcp-session-id", &session);
        assert_eq!(python.send(end.body(Bytes::new()).unwrap()).await.unwrap().status(), 200);
        assert_eq!(add(&client).await, ToolOutput::text("3"));
        assert_ne!(*python.session.lock().unwrap(), Some(session));
    }
}

#[tokio::test]
async fn a_server_without_the_handshake_is_spoken_to_in_the_newer_revision() {
    let (client, python) = Python::start("stream", true).await;
    exercise(&client).await;
    assert_eq!(*python.session.lock().unwrap(), None);
}

#[tokio::test]
async fn the_reference_server_works() {
    let client = stdio(&["mcp-server-everything", "stdio"]);
    let tools = client.tools().await.expect("this test needs `mcp-server-everything` on PATH");
    assert!(tools.len() > 8 && tools.iter().all(|tool| !tool.input_schema.contains_key("$schema")));
    for (tool, input, words) in [
        ("echo", json!({"message": "héllo"}), "héllo"),
        ("get-structured-content", json!({"location": "Chicago"}), "temperature"),
        ("get-resource-links", json!({"count": 2}), "demo://"),
        ("get-resource-reference", json!({"resourceType": "Blob"}), "base64 blob"),
    ] {
        let output = client.call(tool, &object(input)).await;
        assert!(!output.is_error && text_of(&output.content).contains(words), "{output:?}");
    }
    let output = client.call("get-tiny-image", &Object::new()).await;
    assert!(output.content.iter().any(|block| matches!(block, Block::Image { .. })), "{output:?}");
}
