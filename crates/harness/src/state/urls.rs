//! The URLs that a session has been shown, by who showed them. What a model wrote is never among them.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use reinsman_protocol::{Block, Builtin, Event, UrlFilter, UrlSources};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{OpenCall, Target};
use crate::checkpoint::Pairs;

/// A bracket belongs to a URL only in a pair, so that one ends with the Markdown link or the aside that holds it.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let plain = r#"[^\s<>"`\\()\[\]。，]"#;
    Regex::new(&format!(r"(?i:https?)://(?:{plain}|\({plain}*\)|\[{plain}*\])+"))
        .expect("the pattern is valid")
});

/// All threads share them, and compaction forgets none.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ShownUrls(#[serde(with = "Pairs")] BTreeMap<Source, HashSet<String>>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Source {
    User,
    ClientTool(String),
    ServerTool(String),
}

impl ShownUrls {
    /// `answered` is the call that the event is the result of.
    pub(super) fn apply(&mut self, event: &Event, answered: Option<&OpenCall>) {
        match (event, answered) {
            (Event::UserMessage { content, .. }, _) => self.add(Source::User, texts(content)),
            (Event::UserDefineOutcome(outcome), _) => {
                self.add(Source::User, vec![&outcome.description, outcome.rubric.text()]);
            }
            (Event::UserCustomToolResult { output, .. }, Some(call)) => {
                self.add(Source::ClientTool(call.tool.name.clone()), texts(&output.content));
            }
            // An error may quote the call, and a model writes the answer to a `prompt`, and the guidance at the end.
            (
                Event::AgentToolResult { output, .. },
                Some(OpenCall { target: Target::Web(tool), tool: call, .. }),
            ) if !output.is_error && (*tool == Builtin::WebSearch || !call.input.contains_key("prompt")) => {
                let own = output.content.len().saturating_sub(call.advice().len());
                self.add(Source::ServerTool(tool.name().into()), texts(&output.content[..own]));
            }
            _ => {}
        }
    }

    fn add(&mut self, source: Source, texts: Vec<&str>) {
        let found = texts.into_iter().flat_map(|text| URL.find_iter(text)).map(|found| found.as_str());
        // A last mark may be the URL's or the sentence's.
        let readings =
            found.flat_map(|url| [url, url.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*'])]);
        self.0.entry(source).or_default().extend(readings.filter_map(as_requested));
    }

    pub(crate) fn allow(&self, url: &str, sources: &UrlSources) -> bool {
        let admits =
            |filter: &Option<UrlFilter>, tool: &str| filter.as_ref().is_none_or(|it| it.admits(tool));
        let mut counted = self.0.iter().filter(|(source, _)| match source {
            Source::User => sources.user_input != Some(UrlFilter::None),
            Source::ClientTool(tool) => admits(&sources.client_tool_results, tool),
            Source::ServerTool(tool) => admits(&sources.server_tool_results, tool),
        });
        as_requested(url).is_some_and(|url| counted.any(|(_, urls)| urls.contains(&url)))
    }
}

/// A fragment is never sent.
fn as_requested(text: &str) -> Option<String> {
    let mut url = Url::parse(text).ok()?;
    url.set_fragment(None);
    Some(url.into())
}

fn texts(content: &[Block]) -> Vec<&str> {
    let of_block = content.iter().flat_map(|block| match block {
        Block::SearchResult { source, content, .. } => [vec![source.as_str()], texts(content)].concat(),
        block => Vec::from_iter(block.as_text()),
    });
    of_block.collect()
}
