//! A scripted HTTP server on loopback, and settings that lead every provider to it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use reinsman_model::{Models, Settings};
use reinsman_protocol::{
    Block, Body, Delta, Message, ModelError, Prompt, Reply, ReplyPart, ThreadId, ToolSpec,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

pub(crate) const KEY: &str = "key-5e1f0c77";

#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) chunks: Vec<Vec<u8>>,
    /// Goes silent after the last chunk.
    pub(crate) hang: bool,
}

impl Answer {
    pub(crate) fn bytes(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, chunks: vec![body.into()], ..Self::default() }
    }

    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self { status, ..Self::bytes(body.to_string()) }.with("content-type", "application/json")
    }

    pub(crate) fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.push((header, value.into()));
        self
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: Value,
}

#[derive(Clone)]
pub(crate) struct Mock {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    answers: Arc<Vec<Answer>>,
}

impl Mock {
    /// Gives the answers in order, and the last one again and again.
    pub(crate) async fn new(answers: impl Into<Vec<Answer>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url, requests: Arc::default(), answers: Arc::new(answers.into()) };
        let server = mock.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(BufReader::new(socket)));
            }
        });
        mock
    }

    async fn serve(self, mut socket: BufReader<TcpStream>) -> std::io::Result<()> {
        socket.get_ref().set_nodelay(true)?;
        loop {
            let mut head = String::new();
            while socket.read_line(&mut head).await? > 2 {}
            let Some(path) = head.split(' ').nth(1) else { return Ok(()) };
            let fields = head.lines().filter_map(|line| line.split_once(": "));
            let headers: HashMap<_, _> =
                fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
            socket.read_exact(&mut body).await?;
            let body = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() };
            let answer = {
                let mut requests = self.requests.lock().unwrap();
                requests.push(Request { path: path.into(), headers, body });
                &self.answers[requests.len().min(self.answers.len()) - 1]
            };
            let fields: String =
                answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!("HTTP/1.1 {} \r\n{fields}transfer-encoding: chunked\r\n\r\n", answer.status);
            socket.write_all(head.as_bytes()).await?;
            for chunk in answer.chunks.iter().filter(|chunk| !chunk.is_empty()) {
                socket
                    .write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())
                    .await?;
            }
            if !answer.hang {
                socket.write_all(b"0\r\n\r\n").await?;
            }
        }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn last_request(&self) -> Request {
        self.requests.lock().unwrap().last().unwrap().clone()
    }

    /// Nothing of the real environment is in them.
    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        let urls = "ANTHROPIC_BASE_URL OPENAI_BASE_URL GOOGLE_GEMINI_BASE_URL AWS_ENDPOINT_URL OLLAMA_HOST \
                    LITELLM_PROXY_API_BASE HF_ENDPOINT";
        settings.env.extend(urls.split(' ').map(|name| (name.into(), self.url.clone())));
        let keys = "ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY AWS_BEARER_TOKEN_BEDROCK HF_TOKEN";
        settings.env.extend(keys.split(' ').map(|name| (name.into(), format!("{KEY}\r\n"))));
        settings.env.insert("AWS_REGION".into(), "eu-west-1".into());
        settings
    }

    pub(crate) async fn ask(&self, model: &str, prompt: &Prompt) -> Result<Reply, ModelError> {
        ask(&Models::new(self.settings()), model, prompt).await
    }
}

/// Also checks that the previews add up to the reply.
pub(crate) async fn ask(models: &Models, model: &str, prompt: &Prompt) -> Result<Reply, ModelError> {
    let mut previews = HashMap::<usize, String>::new();
    let mut note = |delta: Delta| {
        if let Delta::Text { index, text } = delta {
            previews.entry(index).or_default().push_str(text);
        }
    };
    let reply = models.get(model).await?.reply(prompt, &mut note).await?;
    for (index, part) in reply.parts.iter().enumerate() {
        let text = if let ReplyPart::Text(text) = part { text } else { "" };
        assert_eq!(previews.remove(&index).unwrap_or_default(), text);
    }
    Ok(reply)
}

pub(crate) async fn reply_to(model: &str, answer: Answer) -> Result<Reply, ModelError> {
    Mock::new([answer]).await.ask(model, &prompt([])).await
}

/// A task with one tool, then `rest`.
pub(crate) fn prompt(rest: impl IntoIterator<Item = Body>) -> Prompt {
    let schema = json!({"type": "object", "properties": {"command": {"type": "string"}}});
    let input_schema = schema.as_object().unwrap().clone();
    let mut prompt = Prompt::default();
    prompt.system = "Be brief.".into();
    prompt.thread = Some(ThreadId::random());
    prompt.tools = [ToolSpec::new("bash", "Runs a command.", input_schema)].into();
    let task = Body::User(vec![Block::text("Run this command: ls")]);
    prompt.messages = [task].into_iter().chain(rest).map(Message::new).collect();
    prompt
}
