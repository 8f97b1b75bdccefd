//! The skills of the Skills API. A version is one zip archive that we packed ourselves.

use std::{
    collections::BTreeMap,
    fs::{self, OpenOptions},
    io::{self, Cursor, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use bytes::Bytes;
use reinsman_store::{Blob, Document, Kind};
use serde::{Deserialize, Serialize};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::is_plain_path;
use crate::frontmatter::{InvalidSkill, skill_header};

pub const VERSION: Kind = "skill_version";

/// Of an upload, and of its files once unpacked.
pub const MAX_BYTES: usize = 30 << 20;
pub const MAX_FILES: usize = 1000;

/// Each skill is mounted in here under its name.
pub const SKILLS_DIRECTORY: &str = "/workspace/skills";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub skill_id: String,
    pub name: String,
    pub description: String,
    pub blob: Blob,
}

impl Document for Version {
    const KIND: Kind = VERSION;
}

/// A checked upload.
pub struct Bundle {
    pub name: String,
    pub description: String,
    /// The files, in one directory named `name`.
    pub zip: Vec<u8>,
}

struct Member {
    content: Bytes,
    is_program: bool,
}

impl Bundle {
    /// Takes files with their paths, or one zip archive of them. It keeps a core busy for a while.
    pub fn new(uploaded: Vec<(String, Bytes)>) -> Result<Self, InvalidSkill> {
        let members = match &uploaded[..] {
            [(_, content)] if content.starts_with(b"PK") => unzip(content).map_err(InvalidSkill)?,
            _ => uploaded.into_iter().map(|(path, content)| (path, Member::new(content, 0))).collect(),
        };
        let (directory, members) = arrange(members).map_err(InvalidSkill)?;
        let manual = encoding_rs::UTF_8.decode(&members["SKILL.md"].content).0;
        let header = skill_header(&manual).map_err(|why| InvalidSkill(format!("SKILL.md: {why}")))?;
        let name = header.name.unwrap_or(directory);
        let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_legal) {
            return Err(InvalidSkill(
                "SKILL.md: `name` must be 1 to 64 lowercase letters, digits and hyphens".into(),
            ));
        }
        let zip = pack(&name, &members).map_err(|error| InvalidSkill(error.to_string()))?;
        Ok(Self { name, description: header.description, zip })
    }
}

impl Member {
    /// A form upload has no modes, so a script is known by its first line.
    fn new(content: Bytes, mode: u32) -> Self {
        Self { is_program: mode & 0o100 != 0 || content.starts_with(b"#!"), content }
    }
}

fn unzip(archive: &[u8]) -> Result<Vec<(String, Member)>, String> {
    let unreadable = |error: &dyn std::error::Error| format!("the zip archive cannot be read: {error}");
    let mut archive = ZipArchive::new(Cursor::new(archive)).map_err(|error| unreadable(&error))?;
    let mut members = Vec::new();
    let mut room = MAX_BYTES;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(|error| unreadable(&error))?;
        // Some Windows tools write their own separator.
        let path = entry.name().map_err(|error| unreadable(&error))?.replace('\\', "/");
        // The Finder adds the second.
        if path.ends_with('/') || path.starts_with("__MACOSX/") {
            continue;
        }
        if entry.is_symlink() {
            return Err(format!("{path:?} is a link; a skill holds only regular files"));
        }
        if members.len() == MAX_FILES {
            return Err(format!("a skill holds at most {MAX_FILES} files"));
        }
        // The sizes that an archive declares may be lies.
        let mut content = Vec::new();
        (&mut entry).take(room as u64 + 1).read_to_end(&mut content).map_err(|error| unreadable(&error))?;
        let too_large = || format!("a skill holds at most {} MiB once unpacked", MAX_BYTES >> 20);
        room = room.checked_sub(content.len()).ok_or_else(too_large)?;
        members.push((path, Member::new(content.into(), entry.unix_mode().unwrap_or(0))));
    }
    Ok(members)
}

/// The one top directory, and the members by their paths in it.
fn arrange(members: Vec<(String, Member)>) -> Result<(String, BTreeMap<String, Member>), String> {
    const LAYOUT: &str = "all files must be in one top directory, with SKILL.md at its root";
    let mut top = None;
    let mut inside = BTreeMap::new();
    for (path, member) in members {
        if !is_plain_path(&path) {
            return Err(format!("{path:?} is not a plain relative path"));
        }
        let (directory, rest) = path.split_once('/').ok_or(LAYOUT)?;
        if top.get_or_insert_with(|| directory.to_owned()) != directory {
            return Err(LAYOUT.into());
        }
        if inside.insert(rest.to_owned(), member).is_some() {
            return Err(format!("{path:?} is given twice"));
        }
    }
    let mut directories = inside.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    if let Some(both) = directories.find(|directory| inside.contains_key(*directory)) {
        return Err(format!("{both:?} is both a file and a directory"));
    }
    Ok((top.filter(|_| inside.contains_key("SKILL.md")).ok_or(LAYOUT)?, inside))
}

fn pack(name: &str, members: &BTreeMap<String, Member>) -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, member) in members {
        let mode = if member.is_program { 0o755 } else { 0o644 };
        zip.start_file(format!("{name}/{path}"), SimpleFileOptions::default().unix_permissions(mode))?;
        zip.write_all(&member.content)?;
    }
    Ok(zip.finish()?.into_inner())
}

/// Writes the directory of a [`Bundle`] into `skills_directory`.
pub fn unpack(archive: &Path, skills_directory: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(fs::File::open(archive)?)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // A worker has the archive from another machine.
        let name = Some(entry.name()?.to_string()).filter(|name| is_plain_path(name));
        let name = name.ok_or_else(|| io::Error::other("a path in the skill leads out of it"))?;
        let path = skills_directory.join(name);
        let mode = entry.unix_mode().unwrap_or(0o644);
        fs::create_dir_all(path.parent().unwrap_or(skills_directory))?;
        io::copy(&mut entry, &mut OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?)?;
    }
    Ok(())
}
