//! Bytes of any length, as a tree of objects. Chunks, and the lists of them, end where their content says, so an
//! edit changes only those around it.

use std::io::{self, Read};

use fastcdc::v2020::{Normalization, StreamCDC};
use serde::{Deserialize, Serialize};

use crate::{Error, ObjectId, Result, objects::Objects};

/// No more than this is one chunk.
const SMALL: u64 = 32 << 10;
/// Past this the chunks are larger, since a row for each would cost more than it saves.
const LARGE: u64 = 64 << 20;

const USUAL_LIST: u8 = 32;
const LONGEST_LIST: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub(crate) id: ObjectId,
    /// The levels of lists above its chunks.
    pub(crate) depth: u8,
    pub(crate) size: u64,
}

impl Objects<'_> {
    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) -> Result<Blob> {
        Ok(self.add_blob(bytes, bytes.len() as u64)?.expect("memory can be read"))
    }

    /// Adds the first `size` bytes of `source`. The inner error is the source's.
    pub(crate) fn add_blob(&mut self, source: impl Read, size: u64) -> Result<io::Result<Blob>> {
        let mut source = source.take(size);
        let mut ids = Vec::new();
        if size <= SMALL {
            let mut bytes = vec![0; size as usize];
            if let Err(error) = source.read_exact(&mut bytes) {
                return Ok(Err(error));
            }
            ids.push(self.add(&bytes)?);
        } else {
            let usual = if size <= LARGE { 8 << 10 } else { 64 << 10 };
            let buffered = io::BufReader::with_capacity(size.min(1 << 18) as usize, &mut source);
            for chunk in StreamCDC::with_level(buffered, usual / 4, usual, usual * 4, Normalization::Level3) {
                match chunk {
                    Ok(chunk) => ids.push(self.add(&chunk.data)?),
                    Err(error) => return Ok(Err(error.into())),
                }
            }
        }
        if source.limit() > 0 {
            return Ok(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        let mut depth = 0;
        while ids.len() > 1 {
            ids = self.add_lists(&ids)?;
            depth += 1;
        }
        Ok(Ok(Blob { id: ids[0], depth, size }))
    }

    fn add_lists(&mut self, ids: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let mut lists = Vec::new();
        let mut list = Vec::new();
        for (index, id) in ids.iter().enumerate() {
            list.push(id.0);
            let is_boundary = list.len() > 1 && id.0[0].is_multiple_of(USUAL_LIST);
            if is_boundary || list.len() == LONGEST_LIST || index + 1 == ids.len() {
                lists.push(self.add(std::mem::take(&mut list).as_flattened())?);
            }
        }
        Ok(lists)
    }

    pub(crate) fn list(&mut self, id: ObjectId) -> Result<Vec<ObjectId>> {
        Ok(self.get(id)?.as_chunks().0.iter().copied().map(ObjectId).collect())
    }

    /// Gives `take` each chunk in turn.
    pub(crate) fn read(&mut self, blob: Blob, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut pending = vec![(blob.id, blob.depth)];
        let mut left = blob.size;
        let mut last = None;
        let mut chunk = Vec::new();
        let wrong_size = || Error::Damaged(format!("{} is not of its stated size", blob.id));
        while let Some((id, depth)) = pending.pop() {
            if depth > 0 {
                let list = Some(self.list(id)?).filter(|list| !list.is_empty()).ok_or_else(wrong_size)?;
                pending.extend(list.into_iter().rev().map(|id| (id, depth - 1)));
                continue;
            }
            // A sparse file is one chunk over and over.
            if last.replace(id) != Some(id) {
                chunk = self.get(id)?;
            }
            // Each chunk of many must use up some of the size, or a stranger's lists could go on for ever.
            let is_progress = blob.depth == 0 || !chunk.is_empty();
            left = left.checked_sub(chunk.len() as u64).filter(|_| is_progress).ok_or_else(wrong_size)?;
            take(&chunk)?;
        }
        if left == 0 { Ok(()) } else { Err(wrong_size()) }
    }

    pub(crate) fn read_all(&mut self, blob: Blob) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(blob, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }
}
