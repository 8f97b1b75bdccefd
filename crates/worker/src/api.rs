//! Requests to the server. Each is repeated until it is answered, so all of them are safe to repeat.

use std::{io, time::Duration};

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use reinsman_egress::{Egress, Gate, Purpose, Rules};
use reinsman_protocol::{Networking, SessionId, from_json};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Api {
    gate: Gate,
    server: String,
    bearer: String,
    worker_id: String,
}

impl Api {
    pub(crate) fn new(egress: &Egress, server: &str, bearer: &str, worker_id: &str) -> Self {
        Self {
            gate: egress.unaudited_gate(Rules::new(SessionId::random(), Networking::Unrestricted)),
            server: server.trim_end_matches('/').into(),
            bearer: bearer.into(),
            worker_id: worker_id.into(),
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(from_json(&self.send(Method::GET, path, Bytes::new()).await?)?)
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        Ok(from_json(&self.send(Method::POST, path, body.to_string().into()).await?)?)
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: Bytes) -> Result<Bytes> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("authorization", format!("Bearer {}", self.bearer))
            .header("anthropic-worker-id", &self.worker_id)
            .header("content-type", "application/json")
            .body(body)
            .map_err(io::Error::other)?;
        let mut failures = 0_u32;
        loop {
            let why = match tokio::time::timeout(TIMEOUT, self.attempt(request.clone())).await {
                Ok(Err(passing @ (Error::Io(_) | Error::Refused { status: 408 | 429 | 500.., .. }))) => {
                    passing.to_string()
                }
                Ok(answer) => return answer,
                Err(_) => format!("no answer in {TIMEOUT:?}"),
            };
            failures += 1;
            if failures % 100 == 3 {
                tracing::warn!("waiting for {}: {why}", self.server);
            }
            tokio::time::sleep(Duration::from_millis(100) * failures.min(20)).await;
        }
    }

    async fn attempt(&self, request: Request<Bytes>) -> Result<Bytes> {
        let response = self.gate.fetch(request, Purpose::Configured).await.map_err(io::Error::other)?;
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        if head.status.is_success() { Ok(body) } else { Err(refusal(head.status, &body)) }
    }
}

fn refusal(status: StatusCode, body: &[u8]) -> Error {
    let body: Value = from_json(body).unwrap_or_default();
    let message = body["error"]["message"].as_str().unwrap_or("its reply is not the API's");
    let code = body["error"]["details"]["error_code"].as_str().map(str::to_owned);
    Error::Refused { status: status.as_u16(), code, message: message.into() }
}
