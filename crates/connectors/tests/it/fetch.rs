use bytes::Bytes;
use reinsman_connectors::{HttpError, web_fetch};
use reinsman_protocol::{Block, ToolOutput, text_of};
use serde_json::{Value, json};

use crate::{Mock, assert_fails, endless, object, options, png, reply};

async fn fetch(mock: &Mock, settings: Value, url: &str) -> ToolOutput {
    web_fetch(mock, &options(settings), &object(json!({"url": url}))).await.output
}

async fn served(media: &'static str, body: impl Into<Bytes>) -> ToolOutput {
    let body = body.into();
    fetch(
        &Mock::new(move |_| reply(200, &[("content-type", media)], body.clone())),
        json!({}),
        "http://a.test/d/",
    )
    .await
}

async fn markdown(html: impl Into<Bytes>) -> String {
    let output = served("text/html", html).await;
    assert!(!output.is_error, "{output:?}");
    text_of(&output.content)
}

#[tokio::test]
async fn html_becomes_markdown() {
    let html = "\u{FEFF}<!doctype html><title>Guide</title><style>p{}</style><script>if (a<b) x('<p>')</script>\r\n\
        <svg><title/><text>icon</text></svg><h2><a href=#top>Use</a></h2>\
        <p>Call <code>f()</code>,\r\n <b> then </b><a href=../b?x=1&amp;y>read &lt;on&gt;</a><a href=c></a>.<!-- no -->\
        <ol start=3><li><p>One<ul><li>Inner</ul><li>Two</ol><blockquote>Said<br>so</blockquote>\
        <pre><code>\nif a:\r\n    <i>b</i>\n\nc\n</code></pre>\
        <table><tr><th>A<th>B<tr><td><p>1|2<td><tr><td> <td> 日本</table><img alt=Chart src=c.png><img src=x.png>";
    let expected = "# Guide\n\n## Use\n\nCall `f()`, **then** [read <on>](http://a.test/b?x=1&y).\n\n\
        3. One\n   - Inner\n4. Two\n\n> Said\n> so\n\n```\nif a:\n    b\n\nc\n```\n\n\
        | A | B |\n| --- | --- |\n| 1\\|2 | |\n|  | 日本 |\n\n![Chart](http://a.test/d/c.png)";
    assert_eq!(markdown(html).await, expected);
}

#[tokio::test]
async fn deep_or_misnested_html_is_read_to_its_end() {
    for tags in
        ["<div>", "<ul><li>", "<blockquote>", "<b><i><p>", "<table><tr><td>", "<a href=x>", "</ul></b>"]
    {
        assert!(markdown(tags.repeat(20_000) + "end").await.ends_with("end"), "{tags}");
    }
}

#[tokio::test]
async fn no_markup_loses_visible_text() {
    let tags =
        ["p", "ul", "ol", "li", "pre", "table", "tr", "td", "a href=x", "b", "h1", "br", "hr", "blockquote"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let tag = |_| format!("<{}{}>語", ["", "/"][random.usize(..2)], tags[random.usize(..tags.len())]);
        let html: String = (0..30).map(tag).collect();
        assert_eq!(markdown(html.clone()).await.matches('語').count(), 30, "{html}");
    }
}

#[tokio::test]
async fn each_kind_of_content_gets_its_kind_of_block() {
    assert_eq!(
        served("text/plain; charset=\"Shift_JIS\"", &b"\x93\xfa\x96\x7b"[..]).await,
        ToolOutput::text("日本")
    );
    assert_eq!(served("application/json", "{\"a\": \"<b>\"}").await, ToolOutput::text("{\"a\": \"<b>\"}"));
    assert_eq!(served("text/html", "").await, ToolOutput::text("The page has no text."));
    assert!(matches!(served("image/gif", png()).await.content[..], [Block::Image { .. }]));
    assert!(matches!(
        served("application/octet-stream", "%PDF-1.7").await.content[..],
        [Block::Document { .. }]
    ));
    assert_fails(&served("application/pdf", "<html>").await, "unsupported_content_type");
    assert_fails(&served("application/zip", "PK\x03\x04\0\0").await, "unsupported_content_type");
}

#[tokio::test]
async fn a_page_may_name_its_own_encoding() {
    let japanese = |meta: &str| [meta.as_bytes(), b"\x93\xfa\x96\x7b"].concat();
    assert_eq!(markdown(japanese("<META charset=shift_jis>")).await, "日本");
    let older = r#"<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">"#;
    assert_eq!(markdown(japanese(older)).await, "日本");
    assert_eq!(markdown("<meta charset=utf-16>日本").await, "日本");
    let overruled = served("text/html; charset=utf-8", "<meta charset=shift_jis>日本").await;
    assert_eq!(overruled, ToolOutput::text("日本"));
}

#[tokio::test]
async fn text_is_cut_at_the_token_limit() {
    let mock = Mock::new(|_| reply(200, &[], "語".repeat(100)));
    let output = fetch(&mock, json!({"max_content_tokens": 2}), "http://a.test").await;
    assert_eq!(output, ToolOutput::text("語語\n[The rest of the page is left out.]"));
}

#[tokio::test]
async fn a_barred_url_is_never_requested() {
    let mock = Mock::new(|_| reply(200, &[], "ok"));
    let blocked = json!({"blocked_domains": ["Bücher.test"]});
    let allowed = json!({"allowed_domains": ["a.test"]});
    for (settings, url) in [
        (&blocked, "https://WWW.xn--bcher-kva.test.:8443/"),
        (&allowed, "http://nota.test"),
        (&allowed, "http://a.test.b.test"),
        (&allowed, "http://a.test@b.test"),
        (&blocked, "file:///notes.txt"),
    ] {
        assert_fails(&fetch(&mock, settings.clone(), url).await, "url_not_allowed");
    }
    assert_fails(&fetch(&mock, json!({}), "a.test").await, "invalid_tool_input");
    assert!(mock.sent().is_empty());
    assert_eq!(fetch(&mock, allowed, "http://docs.a.test/é b#part").await, ToolOutput::text("ok"));
    assert_eq!(mock.sent()[0].uri(), "http://docs.a.test/%C3%A9%20b");
}

#[tokio::test]
async fn each_redirect_passes_the_filters() {
    let mock = Mock::new(|request| match request.uri().path() {
        "/out" => reply(302, &[("location", "//b.test/")], ""),
        "/loop" => reply(301, &[("location", "loop")], ""),
        _ => reply(200, &[], "there"),
    });
    assert_fails(
        &fetch(&mock, json!({"blocked_domains": ["b.test"]}), "http://a.test/out").await,
        "url_not_allowed",
    );
    assert_eq!(mock.sent().len(), 1);
    assert_eq!(
        text_of(&fetch(&mock, json!({}), "http://a.test/out").await.content),
        "Redirected to http://b.test/\nthere"
    );
    assert_fails(&fetch(&mock, json!({}), "http://a.test/loop").await, "more than 10 redirects");
}

#[tokio::test(start_paused = true)]
async fn a_failure_names_its_cause_and_asks_no_question() {
    let mock = Mock::new(|request| match request.uri().path() {
        "/barred" => Err(HttpError::NotAllowed("proxy: no".into())),
        "/gone" => reply(404, &[("content-type", "text/html")], "<p>Moved away"),
        "/huge" => endless("text/plain", "", &"x".repeat(65_536)),
        "/slow" => endless("text/plain", "x", ""),
        _ => reply(200, &[], "ok"),
    });
    let ask = async |path: &str| {
        let input = json!({"url": format!("http://a.test{path}"), "prompt": "Why?"});
        web_fetch(&*mock, &options(json!({})), &object(input)).await
    };
    for (path, words) in [
        ("/barred", "url_not_allowed: proxy: no"),
        ("/gone", "url_not_accessible: HTTP 404 Not Found: Moved away"),
        ("/huge", "larger than 10 MiB"),
        ("/slow", "within 30 seconds"),
    ] {
        let fetched = ask(path).await;
        assert_fails(&fetched.output, words);
        assert_eq!(fetched.prompt, None);
    }
    assert_eq!(ask("/").await.prompt.as_deref(), Some("Why?"));
}
