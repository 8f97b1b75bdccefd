//! A sandbox's request to a host that has a secret, and that host's reply, with the secret in any spelling.

use std::{io::Write, sync::LazyLock};

use base64::prelude::*;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use libfuzzer_sys::arbitrary::{Error, Result};
use reinsman_egress::{Gate, Rules, Secret};
use reinsman_protocol::{Networking, SessionId};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::{
    Input, TOKIO, few,
    loopback::{Loopback, chunked, cut},
    mutate::Damage,
    services::SERVICES,
};

const FINAL: u8 = 0x80;
const CONTROL: u8 = 8;
const BINARY: u8 = 2;
const PING: u8 = 9;

static HOST: LazyLock<Loopback> = LazyLock::new(Loopback::start);

struct Case {
    secret: String,
    spellings: Vec<String>,
    placeholder: String,
    gate: Gate,
}

pub(crate) fn http(input: &mut Input<'_>) -> Result<()> {
    let case = Case::new(input)?;
    let kind = *input.choose(&["application/json", "application/x-www-form-urlencoded"])?;
    let before = few(input, 8)?;
    let before = String::from_utf8_lossy(before);
    let sent = match (kind, before.to_string() + &case.placeholder) {
        ("application/json", value) => json!({ "key": value }).to_string(),
        (_, value) => format!("key={}", form(&value)),
    };
    let mut field = case.text(input, 2)?;
    let sizes = few(input, 12)?;
    let is_zipped = input.ratio(1, 4)?;
    field.retain(|byte| !byte.is_ascii_control());
    let mut head = [b"HTTP/1.1 200 ", &field[..], b"\r\nx-echo: ", &field, b"\r\n"].concat();
    let mut body = case.text(input, 8)?;
    let has_secret = case.spellings.iter().any(|spelling| holds(&body, spelling));
    if is_zipped {
        head.extend(b"content-encoding: gzip\r\n");
        let mut zipper = GzEncoder::new(Vec::new(), Compression::fast());
        cut(&body, sizes)
            .into_iter()
            .try_for_each(|piece| zipper.write_all(piece).and(zipper.flush()))
            .unwrap();
        body = zipper.finish().unwrap();
    }
    let [whole, split] = [&[], sizes].map(|sizes| {
        *HOST.answer.lock().unwrap() = chunked(&head, &body, sizes);
        TOKIO.block_on(async {
            let request = Request::post(&HOST.url).header("content-type", kind);
            let (head, body) = case.send(request.body(Full::from(sent.clone())).unwrap()).await.into_parts();
            assert_eq!(head.status, 200);
            case.assert_hidden(head.headers["x-echo"].as_bytes());
            head.extensions.get::<hyper::ext::ReasonPhrase>().inspect(|it| case.assert_hidden(it.as_bytes()));
            body.collect().await.unwrap().to_bytes()
        })
    });
    case.assert_hidden(&split);
    assert_eq!(whole, split, "the reply depends on how the bytes are split");
    assert!(!has_secret || holds(&whole, &case.placeholder));
    let got = std::mem::take(&mut HOST.request.lock().unwrap().1);
    let value = match kind {
        "application/json" => {
            serde_json::from_slice::<Value>(&got).unwrap()["key"].as_str().unwrap().to_owned()
        }
        _ => url::form_urlencoded::parse(&got).next().unwrap().1.into_owned(),
    };
    assert_eq!(value, before.to_string() + &case.secret, "the host does not get the secret as it is");
    Ok(())
}

/// One message in fragments, with pings among them, and then the same with some bytes changed.
pub(crate) fn websocket(input: &mut Input<'_>) -> Result<()> {
    let case = Case::new(input)?;
    let sizes = few(input, 12)?;
    let mut ping = case.text(input, 2)?;
    let message = case.text(input, 8)?;
    ping.truncate(125);
    let frames = |sizes: &[u8]| {
        let frame =
            |flags: u8, data: &[u8]| [&[flags, 126], &(data.len() as u16).to_be_bytes(), data].concat();
        let fragments = cut(&message, sizes).into_iter().enumerate().flat_map(|(index, piece)| {
            let flags = if index == 0 { BINARY } else { 0 } | if index == sizes.len() { FINAL } else { 0 };
            [frame(flags, piece), frame(FINAL | PING, &ping)].concat()
        });
        Vec::from_iter(fragments)
    };
    let whole = case.listen(frames(&[]));
    assert!(whole == message || holds(&whole, &case.placeholder), "the message is damaged");
    assert_eq!(whole, case.listen(frames(sizes)), "the message depends on how it is split");
    case.listen(Damage::new(input)?.apply(frames(sizes)));
    Ok(())
}

impl Case {
    fn new(input: &mut Input<'_>) -> Result<Self> {
        let secret = String::from_utf8_lossy(few(input, 24)?).into_owned();
        // The product does not look for the encodings of a short secret, which would turn up by chance.
        if secret.len() < 8 {
            return Err(Error::IncorrectFormat);
        }
        let bound = Secret::new("TOKEN", secret.clone(), vec!["127.0.0.1".into()]).map(Secret::in_bodies_too);
        let allowed_hosts = vec!["127.0.0.1".into()];
        let networking =
            Networking::Limited { allowed_hosts, allow_mcp_servers: false, allow_package_managers: false };
        let mut rules = Rules::new(SessionId::from_bits(1), networking);
        rules.secrets.push(bound.map_err(|_| Error::IncorrectFormat)?);
        let gate = SERVICES.egress.unaudited_gate(rules);
        let placeholder = TOKIO.block_on(gate.sandbox_setup()).unwrap().env.swap_remove(0).1;
        let quoted = json!(secret).to_string();
        let mut base64 = BASE64_STANDARD.encode(&secret);
        base64.truncate(secret.len() * 8 / 6);
        let hex = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
        let spellings = vec![secret.clone(), quoted[1..quoted.len() - 1].into(), form(&secret), base64, hex];
        Ok(Self { secret, spellings, placeholder, gate })
    }

    /// Noise, spellings of the secret, and starts of them.
    fn text(&self, input: &mut Input<'_>, most: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for _ in 0..input.int_in_range(0..=most)? {
            let spelling = input.choose(&self.spellings)?.as_bytes();
            text.extend(match input.int_in_range(0..=2)? {
                0 => spelling,
                1 => &spelling[..input.choose_index(spelling.len())?],
                _ => few(input, 8)?,
            });
        }
        Ok(text)
    }

    async fn send(&self, request: Request<Full<Bytes>>) -> Response<Incoming> {
        let (gate, (ours, theirs)) = (self.gate.clone(), tokio::io::duplex(1 << 16));
        tokio::spawn(async move { gate.serve(theirs).await });
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(ours)).await.unwrap();
        tokio::spawn(connection.with_upgrades());
        sender.send_request(request).await.unwrap()
    }

    /// The first message that the sandbox gets when the host sends these frames.
    fn listen(&self, frames: Vec<u8>) -> Vec<u8> {
        let head = b"HTTP/1.1 101 \r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
        *HOST.answer.lock().unwrap() = [head, &frames[..]].concat();
        TOKIO.block_on(async {
            let request =
                Request::get(&HOST.url).header("connection", "upgrade").header("upgrade", "websocket");
            let response = self.send(request.body(Full::default()).unwrap()).await;
            let mut socket = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
            let mut messages = vec![Vec::new()];
            while let Ok(flags) = socket.read_u8().await {
                let length = match socket.read_u8().await.unwrap() {
                    126 => socket.read_u16().await.unwrap(),
                    short => short.into(),
                };
                let mut payload = vec![0; length.into()];
                socket.read_exact(&mut payload).await.unwrap();
                if flags & CONTROL != 0 {
                    self.assert_hidden(&payload);
                } else {
                    messages.last_mut().unwrap().extend(payload);
                    messages.extend((flags & FINAL != 0).then(Vec::new));
                }
            }
            messages.iter().for_each(|message| self.assert_hidden(message));
            messages.swap_remove(0)
        })
    }

    /// A secret may happen to be spelled by a placeholder and its neighbours, which tells nothing.
    fn assert_hidden(&self, mut shown: &[u8]) {
        while !shown.is_empty() {
            let placeholder = self.placeholder.as_bytes();
            let end =
                shown.windows(placeholder.len()).position(|it| it == placeholder).unwrap_or(shown.len());
            // A ping is cut to its limit, and a placeholder with it.
            let cut_off = (1..placeholder.len())
                .rev()
                .find(|&length| end == shown.len() && shown.ends_with(&placeholder[..length]));
            let piece = &shown[..end - cut_off.unwrap_or(0)];
            assert!(
                !self.spellings.iter().any(|spelling| holds(piece, spelling)),
                "the secret reaches the sandbox"
            );
            shown = shown.get(end + placeholder.len()..).unwrap_or_default();
        }
    }
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

fn form(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
