//! Secrets on their way out, and on their way back.

use std::sync::Arc;

use async_compression::tokio::write::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use base64::prelude::*;
use reinsman_egress::{Config, Egress, Gate, Purpose, UpstreamProxy};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

use crate::{host::*, rig::*};

const AWKWARD: &str = "p@ss \"wörd\"&=+/\\<x>";

async fn bound(secret: &str) -> (Rig, Gate, String) {
    let rig = Rig::new().await;
    rig.add(variable(secret, "localhost")).await;
    let gate = rig.gate();
    let placeholder = placeholder(&gate).await;
    (rig, gate, placeholder)
}

/// The URL of a host that answers with exactly these bytes.
async fn canned(reply: impl Into<Vec<u8>>) -> String {
    let reply = reply.into();
    let address = listen(move |mut stream| {
        let reply = reply.clone();
        async move {
            read_through(&mut stream, "\r\n\r\n").await;
            stream.write_all(&reply).await.ok();
        }
    });
    format!("http://localhost:{}", address.await.port())
}

fn encoder<'a>(
    coding: &str,
    sink: impl AsyncWrite + Unpin + Send + 'a,
) -> Box<dyn AsyncWrite + Unpin + Send + 'a> {
    match coding {
        "gzip" => Box::new(GzipEncoder::new(sink)),
        "deflate" => Box::new(ZlibEncoder::new(sink)),
        "br" => Box::new(BrotliEncoder::new(sink)),
        "zstd" => Box::new(ZstdEncoder::new(sink)),
        _ => Box::new(sink),
    }
}

async fn compress(coding: &str, text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = encoder(coding, &mut bytes);
    encoder.write_all(text).await.unwrap();
    encoder.shutdown().await.unwrap();
    drop(encoder);
    bytes
}

#[tokio::test]
async fn a_secret_is_escaped_as_its_body_needs() {
    let ((_rig, gate, placeholder), host) = (bound(AWKWARD).await, Host::echo("http://localhost").await);
    let post = async |flags: &str| {
        let echoed = shell(&gate, &format!("curl -sS {flags} {}", host.url)).await;
        assert!(echoed.contains(&placeholder), "{echoed}");
        host.last().into_body()
    };
    for flags in [r#"--json "{\"key\": \"$TOKEN\"}""#, r#"-d "{\"key\": \"$TOKEN\"}""#] {
        assert_eq!(serde_json::from_slice::<Value>(&post(flags).await).unwrap(), json!({"key": AWKWARD}));
    }
    let form = post("--data-urlencode key=$TOKEN").await;
    assert_eq!(url::form_urlencoded::parse(&form).collect::<Vec<_>>(), [("key".into(), AWKWARD.into())]);
    assert!(
        String::from_utf8_lossy(&post("-F key=$TOKEN").await).contains(&format!("\r\n\r\n{AWKWARD}\r\n"))
    );
}

#[tokio::test]
async fn chunked_compressed_and_large_bodies_get_the_secret() {
    let ((_rig, gate, _), host) =
        (bound(SECRET).await, Host::new("http://localhost", async |_| reply(200, "")).await);
    let curl = format!("curl -sS {}", host.url);
    shell(&gate, &format!("printf %s $TOKEN | {curl} -T -")).await;
    assert_eq!(
        (header(&host.last(), "transfer-encoding"), &host.last().body()[..]),
        ("chunked", SECRET.as_bytes())
    );
    shell(&gate, &format!("printf %s $TOKEN | gzip | {curl} -H 'Content-Encoding: gzip' --data-binary @-"))
        .await;
    assert_eq!((header(&host.last(), "content-encoding"), &host.last().body()[..]), ("", SECRET.as_bytes()));
    shell(&gate, &format!("(head -c 1200000 /dev/zero; printf %s $TOKEN) | {curl} --data-binary @-")).await;
    assert_eq!(header(&host.last(), "content-length"), (1_200_000 + SECRET.len()).to_string());
    assert!(host.last().body().ends_with(SECRET.as_bytes()));
    shell(&gate, &format!("printf plain | gzip | {curl} -H 'Content-Encoding: gzip' --data-binary @-")).await;
    assert_eq!((header(&host.last(), "content-encoding"), host.last().body()[0]), ("gzip", 0x1f));
}

#[tokio::test]
async fn the_url_and_a_switched_off_location_keep_the_placeholder() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let mut auth = variable(SECRET, "localhost");
    auth["injection_location"] = json!({"header": true});
    rig.add(auth).await;
    let placeholder = placeholder(&rig.gate()).await;
    shell(&rig.gate(), &format!("curl -H \"X-Key: $TOKEN\" -d $TOKEN {}/$TOKEN?$TOKEN", host.url)).await;
    assert_eq!(header(&host.last(), "x-key"), SECRET);
    assert_eq!(host.last().uri().to_string(), format!("/{placeholder}?{placeholder}"));
    assert_eq!(host.last().body(), &placeholder);
}

#[tokio::test]
async fn a_secret_cannot_add_a_header() {
    let ((_rig, gate, _), host) = (bound("one\r\nX-Evil: two").await, Host::echo("http://localhost").await);
    let output = shell(&gate, &format!("curl -sS -H \"X-Key: $TOKEN\" {}", host.url)).await;
    assert!(output.contains("x-key header has a line break"), "{output}");
    assert!(host.hits().is_empty());
}

#[tokio::test]
async fn a_change_in_the_vault_reaches_a_live_session() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let (id, gate) = (rig.add(variable(SECRET, "localhost")).await, rig.gate());
    let placeholder = placeholder(&gate).await;
    let sent = async || {
        shell(&gate, &format!("curl -d {placeholder} {}", host.url)).await;
        host.last().into_body()
    };
    assert_eq!(sent().await, SECRET);
    let update = json!({"auth": {"type": "environment_variable", "secret_value": "second"}});
    rig.commit(rig.vault.update_credential(rig.vault_id, id, &update.into()).await).await;
    assert_eq!(sent().await, "second");
    rig.commit(rig.vault.archive_credential(rig.vault_id, id).await).await;
    assert_eq!(sent().await, placeholder);
    rig.add(variable("third", "localhost")).await;
    assert_eq!(sent().await, "third");
}

#[tokio::test]
async fn the_web_tools_never_get_a_secret_in_or_out() {
    let (_rig, gate, placeholder) = bound(SECRET).await;
    let host = Host::new("http://localhost", async |_| reply(200, SECRET)).await;
    let request =
        http::Request::post(&host.url).header("x-key", &placeholder).body(placeholder.clone().into());
    gate.fetch(request.unwrap(), Purpose::Web).await.unwrap();
    assert_eq!(
        (header(&host.last(), "x-key"), &host.last().body()[..]),
        (&*placeholder, placeholder.as_bytes())
    );
    assert_eq!(fetch(&gate, &host.url, Purpose::Web).await.unwrap(), placeholder);
}

#[tokio::test]
async fn every_part_of_a_reply_is_scrubbed() {
    let (_rig, gate, placeholder) = bound(SECRET).await;
    let chunks: String = SECRET.chars().map(|c| format!("1\r\n{c}\r\n")).collect();
    let url = canned(format!(
        "HTTP/1.1 200 {SECRET}\r\nX-Echo: {SECRET}\r\nX-{SECRET}: name\r\nTrailer: X-Late\r\n\
         Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\nX-Late: {SECRET}\r\n\r\n"
    ));
    let output = shell(&gate, &format!("curl -sSi -H 'TE: trailers' {}", url.await)).await;
    assert!(!output.contains(SECRET) && output.matches(&placeholder).count() == 3, "{output}");
}

#[tokio::test]
async fn compressed_replies_are_scrubbed() {
    let (_rig, gate, placeholder) = bound(SECRET).await;
    let cases = ["gzip", "deflate", "br", "zstd", "gzip, br"].map(|codings| ("Content", codings));
    for (layer, codings) in cases.into_iter().chain([("Transfer", "gzip")]) {
        let mut body = format!("<{SECRET}>").into_bytes();
        for coding in codings.split(", ") {
            body = compress(coding, &body).await;
        }
        let url = canned(
            [format!("HTTP/1.1 200 OK\r\n{layer}-Encoding: {codings}\r\n\r\n").into_bytes(), body].concat(),
        );
        assert_eq!(
            shell(&gate, &format!("curl -sS {}", url.await)).await,
            format!("<{placeholder}>"),
            "{codings}"
        );
    }
}

#[tokio::test]
async fn common_encodings_of_a_secret_are_scrubbed() {
    let (_rig, gate, placeholder) = bound(AWKWARD).await;
    let encodings = [
        r#"p@ss \"w\u00f6rd\"&=+/\\<x>"#.to_owned(),
        "p%40ss+%22w%C3%B6rd%22%26%3D%2B%2F%5C%3Cx%3E".to_owned(),
        r"p@ss &quot;wörd&quot;&amp;=+/\&lt;x&gt;".to_owned(),
    ];
    let in_base64 = ["", "a", "ab"].map(|before| BASE64_STANDARD.encode(format!("{before}{AWKWARD}!")));
    for text in encodings.into_iter().chain(in_base64) {
        let url = canned(format!("HTTP/1.0 200 OK\r\n\r\n{text}")).await;
        let scrubbed = fetch(&gate, &url, Purpose::Web).await.unwrap();
        assert!(scrubbed.contains(&placeholder) && scrubbed.len() < placeholder.len() + 8, "{scrubbed}");
    }
}

#[tokio::test]
async fn a_reply_that_cannot_be_searched_is_withheld() {
    let ((_rig, gate, _), host) = (bound(SECRET).await, Host::echo("http://localhost").await);
    shell(&gate, &format!("curl -r 0-9,20-29 {}", host.url)).await;
    assert_eq!(header(&host.last(), "range"), "");
    for head in ["206 Part\r\nContent-Range: bytes 0-9/22", "200 OK\r\nContent-Encoding: lzma"] {
        let url = canned(format!("HTTP/1.1 {head}\r\n\r\n{}", &SECRET[..10])).await;
        assert!(shell(&gate, &format!("curl -sS {url}")).await.contains("cannot be checked for secrets"));
    }
    let cut_off = canned(format!("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{}", &SECRET[..20])).await;
    assert!(shell(&gate, &format!("curl -sS {cut_off}")).await.starts_with("curl: "));
}

#[tokio::test]
async fn a_range_comes_as_asked_and_never_with_a_part_of_the_secret() {
    let (_rig, gate, _) = bound(SECRET).await;
    let file = |middle: &str| format!("{}{middle}{}", "0123456789".repeat(20), "abcdefghij".repeat(20));
    let host = Host::new("http://localhost", move |hit: Hit| async move {
        let file = file(SECRET);
        let (first, last) = match header(&hit, "range")[6..].split_once('-').unwrap() {
            ("", count) => (file.len() - count.parse::<usize>().unwrap(), file.len() - 1),
            (first, last) => (first.parse().unwrap(), last.parse().unwrap_or(usize::MAX).min(file.len() - 1)),
        };
        let mut part = reply(206, file[first..=last].to_owned());
        part.headers_mut()
            .insert("content-range", format!("bytes {first}-{last}/{}", file.len()).parse().unwrap());
        part
    })
    .await;
    let masked = file(&"*".repeat(SECRET.len()));
    for (range, part) in
        [("3-12", 3..13), ("195-205", 195..206), ("210-230", 210..231), ("400-", 400..422), ("-5", 417..422)]
    {
        let output =
            shell(&gate, &format!("curl -sS -r {range} -w ' %header{{content-range}}' {}", host.url)).await;
        assert_eq!(output, format!("{} bytes {}-{}/422", &masked[part.clone()], part.start, part.end - 1));
    }
    assert_eq!(shell(&gate, &format!("curl -sS -r 422- -w %{{http_code}} {}", host.url)).await, "416");
}

#[tokio::test]
async fn a_secret_that_is_a_word_is_scrubbed_only_where_it_was_sent() {
    let ((_rig, gate, placeholder), host) = (bound("admin").await, Host::echo("http://localhost").await);
    assert_eq!(shell(&gate, &format!("curl -sS -d 'ask an admin' {}", host.url)).await, "|ask an admin");
    assert_eq!(shell(&gate, &format!("curl -sS -d $TOKEN {}", host.url)).await, format!("|{placeholder}"));
}

/// Nothing leaves this machine: all goes to an upstream proxy that answers by itself.
#[tokio::test]
async fn no_secret_goes_in_the_clear_to_a_public_host() {
    const PUBLIC: &str = "203.0.113.7";
    let (rig, upstream) = (Rig::new().await, Host::echo("http://127.0.0.1").await);
    let [mcp, expired] = ["mcp", "expired"].map(|path| format!("http://{PUBLIC}/{path}"));
    rig.add(variable(SECRET, PUBLIC)).await;
    rig.add(json!({"type": "static_bearer", "token": SECRET, "mcp_server_url": mcp})).await;
    let refresh = json!({"client_id": "c", "refresh_token": SECRET, "token_endpoint": mcp, "token_endpoint_auth": {"type": "none"}});
    let past = "2020-01-01T00:00:00Z";
    rig.add(json!({"type": "mcp_oauth", "access_token": "old", "expires_at": past, "mcp_server_url": expired, "refresh": refresh})).await;
    let proxy =
        UpstreamProxy { http: upstream.url.clone(), https: upstream.url.clone(), no_proxy: String::new() };
    let gate =
        Egress::new(Config { upstream: proxy, ..rig.config(&key(1)) }).unwrap().gate(rig.rules(&[PUBLIC]));

    for options in
        ["-H \"X-Key: $TOKEN\"", "-u me:$TOKEN", "-d $TOKEN", "-H 'Transfer-Encoding: chunked' -d $TOKEN"]
    {
        assert!(
            shell(&gate, &format!("curl -sS {options} {PUBLIC}")).await.contains("in the clear"),
            "{options}"
        );
    }
    for url in [&mcp, &expired] {
        assert!(fetch(&gate, url, Purpose::Mcp).await.unwrap_err().to_string().contains("in the clear"));
    }
    assert_eq!(upstream.hits().len(), 0);
    assert_eq!(shell(&gate, &format!("curl -sS -d plain {PUBLIC}")).await, "|plain");
}

#[tokio::test]
async fn a_reply_that_expands_without_end_is_cut_off() {
    let (rig, member) = (Rig::new().await, compress("zstd", &vec![0; 8 << 20]).await);
    let url =
        canned([b"HTTP/1.1 200 OK\r\nContent-Encoding: zstd\r\n\r\n".to_vec(), member.repeat(12)].concat())
            .await;
    assert!(
        fetch(&rig.gate(), &url, Purpose::Web).await.unwrap_err().to_string().contains("expands too much")
    );
}

#[tokio::test]
async fn an_event_arrives_before_the_next_is_sent() {
    let (_rig, gate, placeholder) = bound(SECRET).await;
    for coding in ["identity", "gzip", "deflate", "br", "zstd"] {
        let arrived = Arc::new(Notify::new());
        let awaited = arrived.clone();
        let address = listen(move |mut stream| {
            let awaited = awaited.clone();
            async move {
                read_through(&mut stream, "\r\n\r\n").await;
                let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n\r\n");
                stream.write_all(head.as_bytes()).await.unwrap();
                let mut body = encoder(coding, stream);
                for event in [SECRET, "two"] {
                    body.write_all(format!("data: {event}\n\n").as_bytes()).await.unwrap();
                    body.flush().await.unwrap();
                    awaited.notified().await;
                }
            }
        });
        let mut client = connect(&gate);
        let request = format!("GET http://localhost:{}/ HTTP/1.1\r\n\r\n", address.await.port());
        client.write_all(request.as_bytes()).await.unwrap();
        assert!(read_through(&mut client, "\n\n").await.ends_with(&format!("data: {placeholder}\n\n")));
        arrived.notify_one();
        assert!(read_through(&mut client, "\n\n").await.ends_with("data: two\n\n"));
    }
}

#[tokio::test]
async fn a_websocket_gets_its_secret_and_its_messages_are_scrubbed() {
    let (_rig, gate, placeholder) = bound(SECRET).await;
    let address = listen(async |mut stream| {
        let head = read_through(&mut stream, "\r\n\r\n").await;
        assert!(head.contains(SECRET) && !head.contains("deflate"), "{head}");
        stream
            .write_all(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
            .await
            .unwrap();
        read_through(&mut stream, "go").await;
        // One text message in two fragments, with a ping between them.
        let (start, end) = SECRET.as_bytes().split_at(11);
        stream.write_all(&[&[0x01, 11], start, &[0x89, 0], &[0x80, 11], end].concat()).await.unwrap();
    });
    let request = format!(
        "GET http://localhost:{}/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nX-Key: {placeholder}\r\n\
         Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
        address.await.port()
    );
    let (mut client, mut frames) = (connect(&gate), Vec::new());
    client.write_all(request.as_bytes()).await.unwrap();
    assert!(read_through(&mut client, "\r\n\r\n").await.starts_with("HTTP/1.1 101"));
    client.write_all(b"go").await.unwrap();
    client.read_to_end(&mut frames).await.unwrap();
    assert_eq!(frames, [&[0x01, 0, 0x89, 0, 0x80, placeholder.len() as u8], placeholder.as_bytes()].concat());
}
