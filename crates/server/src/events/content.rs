//! The content blocks of messages and tool results. Each place takes its own kinds.

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_protocol::{Block, Citations, FileId, Source};
use reinsman_request::{List, Text, checked_texts, requests};

use crate::values::is_http_url;

pub(super) const MAX_BLOCKS: usize = 10_000;

requests! {
    pub(super) enum TextBlock { Text { text: String } }

    pub(super) enum MessageBlock { Text { text: String }, Image { source: ImageSource }, Document(DocumentParams) }

    pub(super) enum ResultBlock {
        Text { text: String },
        Image { source: ImageSource },
        Document(DocumentParams),
        SearchResult {
            source: String,
            title: String,
            content: Option<List<TextBlock, 0, MAX_BLOCKS>>,
            citations: Citations,
        },
    }

    pub(super) struct DocumentParams { source: DocumentSource, title: Option<String>, context: Option<String> }

    pub(super) enum ImageSource {
        Base64 { media_type: Text<1, 255>, data: Base64 },
        Url { url: SourceUrl },
        File { file_id: FileId },
    }

    enum DocumentSource {
        Base64 { media_type: Text<1, 255>, data: Base64 },
        Text { media_type: PlainTextType, data: String },
        Url { url: SourceUrl },
        File { file_id: FileId },
    }
}

checked_texts! {
    pub(super) Base64(|data| BASE64_STANDARD.decode(data).is_ok_and(|bytes| !bytes.is_empty()),
        "base64, with no line breaks");
    pub(super) SourceUrl(is_http_url, "an http or https URL");
    PlainTextType(|media_type| media_type == "text/plain", "`text/plain`", "const": "text/plain");
}

impl From<TextBlock> for Block {
    fn from(TextBlock::Text { text }: TextBlock) -> Self {
        Self::Text { text }
    }
}

impl From<MessageBlock> for Block {
    fn from(block: MessageBlock) -> Self {
        match block {
            MessageBlock::Text { text } => Self::Text { text },
            MessageBlock::Image { source } => Self::Image { source: source.into() },
            MessageBlock::Document(document) => document.into(),
        }
    }
}

impl From<ResultBlock> for Block {
    fn from(block: ResultBlock) -> Self {
        match block {
            ResultBlock::Text { text } => Self::Text { text },
            ResultBlock::Image { source } => Self::Image { source: source.into() },
            ResultBlock::Document(document) => document.into(),
            ResultBlock::SearchResult { source, title, content, citations } => Self::SearchResult {
                source,
                title,
                content: content.unwrap_or_default().map(Self::from),
                citations,
            },
        }
    }
}

impl From<DocumentParams> for Block {
    fn from(DocumentParams { source, title, context }: DocumentParams) -> Self {
        let source = match source {
            DocumentSource::Base64 { media_type, data } => {
                Source::Base64 { media_type: media_type.0, data: data.0 }
            }
            DocumentSource::Text { media_type, data } => Source::Text { media_type: media_type.0, data },
            DocumentSource::Url { url } => Source::Url { url: url.0 },
            DocumentSource::File { file_id } => Source::File { file_id },
        };
        Self::Document { source, title, context }
    }
}

impl From<ImageSource> for Source {
    fn from(source: ImageSource) -> Self {
        match source {
            ImageSource::Base64 { media_type, data } => {
                Self::Base64 { media_type: media_type.0, data: data.0 }
            }
            ImageSource::Url { url } => Self::Url { url: url.0 },
            ImageSource::File { file_id } => Self::File { file_id },
        }
    }
}
