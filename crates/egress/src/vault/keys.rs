//! Sealing with XChaCha20-Poly1305. A sealed value is `KEY_ID:BASE64(nonce, ciphertext)`, and opens only
//! in the record that it was sealed for.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use base64::prelude::*;
use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, KeyInit, Payload},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Result, VaultError};

pub(super) struct Keys {
    /// The first seals; all open.
    ring: OnceLock<Vec<Key>>,
    file: PathBuf,
}

struct Key {
    id: String,
    cipher: XChaCha20Poly1305,
}

impl Keys {
    pub(super) fn new(given: Option<&str>, data_dir: &Path) -> Result<Self> {
        let ring = given.map(|text| parse("REINSMAN_VAULT_KEY", text)).transpose()?;
        Ok(Self { ring: ring.map(OnceLock::from).unwrap_or_default(), file: data_dir.join("vault.key") })
    }

    pub(super) fn seal(&self, record: &str, value: &impl Serialize) -> Result<String> {
        if self.ring()?.is_empty() {
            self.create_file().map_err(|error| self.file_error(error))?;
        }
        let key = self.ring()?.first().ok_or_else(|| self.file_error(io::ErrorKind::NotFound.into()))?;
        let nonce = XNonce::generate();
        let text = json!(value).to_string();
        let sealed = key.cipher.encrypt(&nonce, Payload { msg: text.as_bytes(), aad: record.as_bytes() });
        let sealed = sealed.expect("a secret is far below the cipher's limit");
        Ok(format!("{}:{}", key.id, BASE64_STANDARD.encode([&nonce[..], &sealed].concat())))
    }

    pub(super) fn open<T: DeserializeOwned>(&self, record: &str, sealed: &str) -> Result<T> {
        let damaged = || VaultError::Key(format!("the secret of {record} is damaged"));
        let (id, encoded) = sealed.split_once(':').ok_or_else(damaged)?;
        let key = self.ring()?.iter().find(|key| key.id == id).ok_or_else(|| {
            VaultError::Key(format!(
                "wrong key: {record} was sealed with another one; put that in REINSMAN_VAULT_KEY \
                 (after a comma, to change over to the first) or restore vault.key in the data directory"
            ))
        })?;
        let open = || {
            let bytes = BASE64_STANDARD.decode(encoded).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<24>()?;
            let text =
                key.cipher.decrypt(&XNonce::from(*nonce), Payload { msg, aad: record.as_bytes() }).ok()?;
            reinsman_protocol::from_json(&text).ok()
        };
        open().ok_or_else(damaged)
    }

    pub(super) fn has(&self, id: &str) -> Result<bool> {
        Ok(self.ring()?.iter().any(|key| key.id == id))
    }

    pub(super) fn file(&self) -> &Path {
        &self.file
    }

    pub(super) fn has_older(&self) -> Result<bool> {
        Ok(self.ring()?.len() > 1)
    }

    pub(super) fn is_current(&self, sealed: &str) -> Result<bool> {
        Ok(self.ring()?.first().is_some_and(|key| sealed.starts_with(&key.id)))
    }

    /// Empty while there is no key yet.
    fn ring(&self) -> Result<&[Key]> {
        if let Some(ring) = self.ring.get() {
            return Ok(ring);
        }
        match fs::read_to_string(&self.file) {
            Ok(text) => {
                let ring = parse(&self.file.to_string_lossy(), &text)?;
                Ok(self.ring.get_or_init(|| ring))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(&[]),
            Err(error) => Err(self.file_error(error)),
        }
    }

    /// The file appears whole and durable, readable by its owner alone. Of two processes that race, one wins.
    fn create_file(&self) -> io::Result<()> {
        let directory = self.file.parent().expect("the file is in the data directory");
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(file, "{}", BASE64_STANDARD.encode(chacha20poly1305::Key::generate()))?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&self.file) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
            _ => fs::File::open(directory)?.sync_all(),
        }
    }

    fn file_error(&self, error: io::Error) -> VaultError {
        VaultError::Key(format!("cannot use {}: {error}", self.file.display()))
    }
}

/// The id of the key that sealed it.
pub(super) fn key_id(sealed: &str) -> Option<&str> {
    sealed.split_once(':').map(|(id, _)| id)
}

fn parse(source: &str, text: &str) -> Result<Vec<Key>> {
    let key = |(index, text): (usize, &str)| {
        let bytes =
            BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
        let bytes = bytes.ok_or_else(|| {
            VaultError::Key(format!(
                "key {} of {source} is not 32 bytes in base64; `openssl rand -base64 32` makes one",
                index + 1
            ))
        })?;
        let id = blake3::Hash::from(blake3::derive_key("reinsman vault key id", &bytes)).to_hex();
        Ok(Key { id: format!("{id:.16}"), cipher: XChaCha20Poly1305::new(&bytes.into()) })
    };
    // A line break parts them too, so that one key file can be appended to another.
    text.trim_start_matches('\u{feff}').trim().split([',', '\n']).enumerate().map(key).collect()
}
