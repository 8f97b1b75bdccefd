//! What is said to an agent.

use std::{fs::File, io::Read, path::Path};

use reinsman_connectors::{MAX_IMAGE_BYTES, image};
use reinsman_protocol::{Block, Event as Logged, text_of};

use crate::{Error, Result};

/// A message for an agent: text, and any images. Any string is one.
#[derive(Clone, Debug)]
pub struct Prompt(Vec<Block>);

impl Prompt {
    /// Text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self(vec![Block::text(text)])
    }

    /// Adds a PNG, JPEG, GIF or WebP image.
    pub fn image(mut self, bytes: impl AsRef<[u8]>) -> Result<Self> {
        self.0.push(image(bytes.as_ref()).map_err(Error::invalid)?);
        Ok(self)
    }

    /// Adds the image in this file.
    pub fn image_file(self, path: impl AsRef<Path>) -> Result<Self> {
        let failed =
            |why: &dyn std::fmt::Display| Error::invalid(format!("{}: {why}", path.as_ref().display()));
        let mut bytes = Vec::new();
        let read =
            File::open(&path).and_then(|file| file.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| failed(&error))?;
        self.image(bytes).map_err(|error| failed(&error))
    }

    pub(crate) fn title(&self) -> Option<String> {
        text_of(&self.0[..1]).trim().lines().next().map(|line| line.chars().take(80).collect())
    }

    pub(crate) fn into_message(mut self) -> Result<Logged> {
        self.0.retain(|block| !matches!(block, Block::Text { text } if text.trim().is_empty()));
        if self.0.is_empty() {
            return Err(Error::invalid("the prompt is empty"));
        }
        Ok(Logged::message_of(self.0))
    }
}

impl<Text: Into<String>> From<Text> for Prompt {
    fn from(text: Text) -> Self {
        Self::new(text)
    }
}
