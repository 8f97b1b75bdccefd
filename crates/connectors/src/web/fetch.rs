//! Fetches one URL and makes it readable.

use std::time::Duration;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use html5gum::{Token, Tokenizer};
use http::{Method, StatusCode, header};
use mime::Mime;
use reinsman_protocol::{Block, Object, ToolOutput, WebOptions};
use url::Url;

use super::{argument, is_allowed, markdown, within};
use crate::{Http, HttpError, content, net};

const TIME: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const MAX_URL_BYTES: usize = 8 * 1024;
const MAX_BODY_BYTES: usize = 10 * 1024 * 1024;
const DEFAULT_TOKENS: u64 = 50_000;
const BYTES_A_TOKEN: u64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Fetched {
    pub output: ToolOutput,
    /// The question to answer from `output`, if the call asked one and the fetch worked.
    pub prompt: Option<String>,
}

struct Page {
    url: Url,
    status: StatusCode,
    media: Mime,
    body: Bytes,
}

/// Fetches `input.url`. An error's text starts with a code, such as `url_not_allowed`.
pub async fn web_fetch(http: &dyn Http, options: &WebOptions, input: &Object) -> Fetched {
    let output = fetch(http, options, input).await.unwrap_or_else(ToolOutput::error);
    let prompt = argument(input, "prompt").filter(|_| !output.is_error).map(Into::into);
    Fetched { output, prompt }
}

async fn fetch(http: &dyn Http, options: &WebOptions, input: &Object) -> Result<ToolOutput, String> {
    let url = argument(input, "url").ok_or("invalid_tool_input: \"url\" must be a string")?;
    let url = Url::parse(url)
        .map_err(|error| format!("invalid_tool_input: \"url\" is not a whole URL: {error}"))?;
    let page = within(TIME, download(http, options, url.clone())).await.map_err(|error| match error {
        HttpError::NotAllowed(why) => format!("url_not_allowed: {why}"),
        HttpError::Failed(why) => format!("url_not_accessible: {why}"),
    })?;
    let status = page.status;
    let moved_to = Some(page.url.clone()).filter(|last| *last != url);
    let tokens = options.max_content_tokens.unwrap_or(DEFAULT_TOKENS);
    let limit = tokens.saturating_mul(BYTES_A_TOKEN).min(MAX_BODY_BYTES as u64) as usize;
    // A large page takes too long to convert on a thread that serves other sessions.
    let block =
        reinsman_task::spawn_blocking(move || page.read(limit)).await.map_err(|error| error.to_string())?;
    if !status.is_success() {
        let said = block.as_ref().ok().and_then(Block::as_text).unwrap_or_default();
        return Err(format!("url_not_accessible: {}", net::refusal(status, said.as_bytes())));
    }
    let block = block.map_err(|why| format!("unsupported_content_type: {why}"))?;
    let notice = moved_to.map(|url| Block::text(format!("Redirected to {url}")));
    Ok(ToolOutput::new(notice.into_iter().chain([block]).collect(), false))
}

async fn download(http: &dyn Http, options: &WebOptions, mut url: Url) -> Result<Page, HttpError> {
    for _ in 0..=MAX_REDIRECTS {
        check(options, &url).map_err(HttpError::NotAllowed)?;
        let request = net::request(Method::GET, &url[..url::Position::AfterQuery])
            .header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
        let response = http.send(request.body(Bytes::new())?).await?;
        if let Some(next) = net::redirect(&url, &response) {
            url = next;
            continue;
        }
        if let Some(coding) = net::header(&response, header::CONTENT_ENCODING).filter(|it| *it != "identity")
        {
            let coding = content::excerpt(coding, 50);
            return Err(HttpError::Failed(format!(
                "the reply is compressed ({coding}), which was not asked for"
            )));
        }
        let status = response.status();
        let media = net::media_type(&response).unwrap_or(mime::TEXT_PLAIN);
        return Ok(Page { url, status, media, body: net::read(response.into_body(), MAX_BODY_BYTES).await? });
    }
    Err(HttpError::Failed(format!("there were more than {MAX_REDIRECTS} redirects")))
}

fn check(options: &WebOptions, url: &Url) -> Result<(), String> {
    if !matches!(url.scheme(), "http" | "https") {
        Err("only http and https URLs can be fetched".into())
    } else if url.as_str().len() > MAX_URL_BYTES {
        Err("the URL is longer than 8 KiB".into())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("a URL may not hold a user name or password".into())
    } else if !is_allowed(options, url) {
        Err(format!("this tool's domain filter excludes {}", url.host_str().unwrap_or_default()))
    } else {
        Ok(())
    }
}

impl Page {
    fn read(&self, limit: usize) -> Result<Block, String> {
        let media = self.media.essence_str();
        let cannot = |why| format!("the {} cannot be shown, because {why}", content::excerpt(media, 100));
        if self.media.type_() == mime::IMAGE && self.media.subtype() != mime::SVG {
            return content::image(&self.body).map_err(cannot);
        }
        if media == "application/pdf" || self.body.starts_with(b"%PDF-") {
            return content::pdf(&self.body).map_err(cannot);
        }
        let is_html = matches!(media, "text/html" | "application/xhtml+xml");
        let charset = encoding_of(&self.media).or_else(|| is_html.then(|| encoding_in_meta(&self.body))?);
        let (text, ..) = charset.unwrap_or(UTF_8).decode(&self.body);
        let mut text = match is_html {
            true => markdown::of(&text, &self.url, limit),
            false if text.contains('\0') => return Err(cannot("it is binary")),
            false => text.into_owned(),
        };
        if text.trim().is_empty() {
            text = "The page has no text.".into();
        } else if text.len() > limit {
            text.truncate(text.floor_char_boundary(limit));
            text.push_str("\n[The rest of the page is left out.]");
        }
        Ok(Block::text(text))
    }
}

/// The encoding that a page names in a `<meta>` of its first KiB, where browsers look for it.
fn encoding_in_meta(html: &[u8]) -> Option<&'static Encoding> {
    Tokenizer::new(&html[..html.len().min(1024)]).flatten().find_map(|token| {
        let Token::StartTag(tag) = token else { return None };
        let attribute =
            |name: &str| tag.attributes.get(name.as_bytes()).map(|it| String::from_utf8_lossy(it));
        if tag.name.as_slice() != b"meta" {
            return None;
        }
        let named = match attribute("charset") {
            Some(label) => Encoding::for_label(label.as_bytes()),
            None => encoding_of(&attribute("content")?.parse().ok()?),
        };
        // A tag that could be read as ASCII is not in UTF-16, whatever it says.
        named.map(Encoding::output_encoding)
    })
}

fn encoding_of(media: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label(media.get_param(mime::CHARSET)?.as_str().as_bytes())
}
