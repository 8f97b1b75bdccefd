//! What Bedrock needs below its JSON: credentials, signatures and binary frames.

use std::{
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use aws_smithy_eventstream::frame::read_message_from;
use reinsman_protocol::Lenient;
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use tokio::{process::Command, sync::Mutex};
use url::Url;

use crate::{
    Result, Settings,
    endpoint::aws_region,
    error::{rejected, sanitize, transient},
    json,
    sse::check_event_size,
};

/// The AWS CLI hands out no credentials that have less than ten minutes left.
const KEEP_EXPORTED: Duration = Duration::from_secs(300);
const REMEDY: &str = "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in with \
                      version 2 of the AWS CLI";

pub(crate) struct Signer {
    settings: Arc<Settings>,
    exported: Mutex<Option<(Instant, Credentials)>>,
}

impl Signer {
    pub(crate) async fn new(settings: Arc<Settings>) -> Result<Self> {
        aws_region(&settings)?;
        let signer = Self { settings, exported: Mutex::default() };
        signer.credentials().await?;
        Ok(signer)
    }

    /// Returns the credentials it used, since AWS quotes them when it refuses a signature.
    pub(crate) async fn sign(&self, url: &Url, headers: &mut HeaderMap, body: &[u8]) -> Result<Credentials> {
        let failed = |error: &dyn std::error::Error| rejected(format!("cannot sign the request: {error}"));
        let credentials = self.credentials().await?;
        let identity = credentials.clone().into();
        let params = v4::SigningParams::builder()
            .identity(&identity)
            .region(aws_region(&self.settings)?)
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|error| failed(&error))?;
        let signed =
            SignableRequest::new("POST", url.as_str(), std::iter::empty(), SignableBody::Bytes(body))
                .and_then(|request| sign(request, &params.into()))
                .map_err(|error| failed(&error))?;
        for header in signed.into_parts().0.into_parts().0 {
            let mut value = HeaderValue::try_from(header.value()).map_err(|error| failed(&error))?;
            value.set_sensitive(true);
            headers.insert(header.name(), value);
        }
        Ok(credentials)
    }

    async fn credentials(&self) -> Result<Credentials> {
        let var = |name| self.settings.var(name);
        if let (Some(id), Some(secret)) = (var("AWS_ACCESS_KEY_ID"), var("AWS_SECRET_ACCESS_KEY")) {
            return credentials(id, secret, var("AWS_SESSION_TOKEN"));
        }
        let mut exported = self.exported.lock().await;
        match &*exported {
            Some((since, credentials)) if since.elapsed() < KEEP_EXPORTED => Ok(credentials.clone()),
            _ => Ok(exported.insert((Instant::now(), self.export().await?)).1.clone()),
        }
    }

    /// Profiles, single sign-on and roles are left to the program that owns them.
    async fn export(&self) -> Result<Credentials> {
        let none =
            |why: &str| rejected(format!("there are no AWS credentials ({}): {REMEDY}", sanitize(why, [])));
        let mut command =
            Command::new(self.settings.program("aws").ok_or_else(|| none("`aws` is not installed"))?);
        command.args(["configure", "export-credentials", "--format", "process"]);
        command.env_clear().envs(&self.settings.env).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(Duration::from_secs(30), command.output())
            .await
            .map_err(|_| transient("`aws configure export-credentials` did not end in 30 s"))?
            .map_err(|error| none(&error.to_string()))?;
        match json::parse(&output.stdout).filter(|_| output.status.success()) {
            Some(keys) => credentials(
                keys["AccessKeyId"].text(),
                keys["SecretAccessKey"].text(),
                keys["SessionToken"].as_str(),
            ),
            None => Err(none(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

fn credentials(id: &str, secret: &str, token: Option<&str>) -> Result<Credentials> {
    if ![id, token.unwrap_or_default()].concat().chars().all(|c| c.is_ascii_graphic()) {
        return Err(rejected("AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN holds a character that no key has"));
    }
    Ok(Credentials::new(id, secret, token.map(str::to_owned), None, "reinsman"))
}

/// Splits an AWS event stream.
#[derive(Default)]
pub(crate) struct Frames(Vec<u8>);

impl Frames {
    /// Takes from `input` until a frame is whole, and returns it as the JSON `{"<its type>": payload}`.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>> {
        if !self.fill(4, input) {
            return Ok(None);
        }
        let length = self.0.first_chunk().map_or(0, |length| u32::from_be_bytes(*length) as usize);
        check_event_size(length)?;
        if !self.fill(length, input) {
            return Ok(None);
        }
        let frame = read_message_from(&std::mem::take(&mut self.0)[..])
            .map_err(|error| transient(format!("the stream holds a broken frame: {error}")))?;
        let header = |name: &str| {
            let header = frame.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        Ok(Some(match header(":event-type").or(header(":exception-type")) {
            Some(kind) => [format!("{{{}:", Value::from(kind)).as_bytes(), frame.payload(), b"}"].concat(),
            None => json!({"error": {"type": header(":error-code"), "message": header(":error-message")}})
                .to_string()
                .into(),
        }))
    }

    fn fill(&mut self, length: usize, input: &mut &[u8]) -> bool {
        let (taken, rest) = input.split_at(length.saturating_sub(self.0.len()).min(input.len()));
        self.0.extend_from_slice(taken);
        *input = rest;
        self.0.len() >= length
    }
}
