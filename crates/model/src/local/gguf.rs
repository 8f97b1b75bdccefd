//! Reads from a GGUF file's header what must be known before a server is started on it.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

const UINT32: u32 = 4;
const INT32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
const UINT64: u32 = 10;
/// The format's own limit.
const MAX_KEY_BYTES: u64 = 65_535;

/// The window that the model was trained for. `None` leaves it to the server to say what is wrong with the file.
pub(super) fn trained_window(path: &Path) -> Option<u64> {
    let mut header = Header(BufReader::new(File::open(path).ok()?));
    header.context_length().ok().flatten().filter(|tokens| *tokens > 0)
}

struct Header(BufReader<File>);

impl Header {
    fn context_length(&mut self) -> io::Result<Option<u64>> {
        if self.bytes()? != *b"GGUF" {
            return Ok(None);
        }
        let _version = self.u32()?;
        let _tensors = self.u64()?;
        for _ in 0..self.u64()? {
            let key = self.key()?;
            // The key is ARCHITECTURE.context_length. A part such as a vision tower has a longer one.
            let is_wanted = key.split_once('.').is_some_and(|(_, rest)| rest == "context_length");
            match self.u32()? {
                UINT32 | INT32 if is_wanted => return Ok(Some(self.u32()?.into())),
                UINT64 if is_wanted => return self.u64().map(Some),
                ARRAY => {
                    let kind = self.u32()?;
                    (0..self.u64()?).try_for_each(|_| self.skip_value(kind))?;
                }
                kind => self.skip_value(kind)?,
            }
        }
        Ok(None)
    }

    fn key(&mut self) -> io::Result<String> {
        let length = self.u64()?.min(MAX_KEY_BYTES);
        io::read_to_string((&mut self.0).take(length))
    }

    fn skip_value(&mut self, kind: u32) -> io::Result<()> {
        let length = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => self.u64()?,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        // Read and not sought, so that a count which lies ends at the end of the file.
        let skipped = io::copy(&mut (&mut self.0).take(length), &mut io::sink())?;
        if skipped == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}
