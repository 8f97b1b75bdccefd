//! The files that a hand sends. Paths and links are made of a few names, so that even one that got past the
//! checks would stay in the scratch directory.

use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use libfuzzer_sys::arbitrary::Result;
use reinsman_hand::mirror::Replica;

use crate::{Input, few};

const NAMES: [&str; 8] = ["a", "b", "a", "..", ".", "outside", "kept", ".reinsman-copy"];

pub(crate) fn records(input: &mut Input<'_>) -> Result<()> {
    let scratch = tempfile::tempdir().unwrap();
    let [root, outside] = ["root", "outside"].map(|name| scratch.path().join("1/2/3").join(name));
    [&root, &outside].into_iter().for_each(|directory| fs::create_dir_all(directory).unwrap());
    fs::write(outside.join("kept"), "ours").unwrap();
    let is_listing = input.ratio(1, 8)?;
    let lost = input.int_in_range(0..=3)?;
    let mut stream = Vec::new();
    while !input.is_empty() {
        stream.extend(record(input, &outside)?);
    }
    let stream = &stream[..stream.len().saturating_sub(lost)];
    let before = survey(scratch.path(), &root);
    let mut replica = Replica::new(root.clone());
    if is_listing { replica.learn(stream) } else { replica.receive(stream) }.ok();
    assert_eq!(survey(scratch.path(), &root), before, "something outside the root has changed");
    let privileged = survey(&root, &outside).into_iter().find(|(_, mode, _)| mode & 0o7000 != 0);
    assert_eq!(privileged, None, "a file would run as its owner");
    Ok(())
}

fn record(input: &mut Input<'_>, outside: &Path) -> Result<Vec<u8>> {
    let text = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let names =
        (0..input.int_in_range(0..=3)?).map(|_| input.choose(&NAMES).copied()).collect::<Result<Vec<_>>>()?;
    let start = if input.ratio(1, 16)? { format!("{}/", outside.display()) } else { String::new() };
    let (kind, rest) = match input.int_in_range(0..=3)? {
        0 => (b'-', Vec::new()),
        1 => (b'd', input.bytes(4)?.to_vec()),
        2 => {
            let targets = [outside.to_owned(), outside.join("kept"), "a".into(), "../outside".into()];
            (b'l', text(input.choose(&targets)?.as_os_str().as_bytes()))
        }
        _ => {
            let mode = input.bytes(4)?;
            let content = few(input, 4)?;
            let size = if input.ratio(1, 16)? { u64::MAX } else { content.len() as u64 };
            let seconds = input.arbitrary::<i64>()?;
            let nanos = u32::from(input.arbitrary::<u8>()?).pow(4);
            (
                b'f',
                [mode, &size.to_be_bytes(), &seconds.to_be_bytes(), &nanos.to_be_bytes(), content].concat(),
            )
        }
    };
    Ok([&[kind][..], &text((start + &names.join("/")).as_bytes()), &rest].concat())
}

/// The path, mode and content of all that is in `directory`, but for what is in `skipped`.
fn survey(directory: &Path, skipped: &Path) -> Vec<(PathBuf, u32, Vec<u8>)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap()) {
        let path = entry.path();
        let metadata = entry.metadata().unwrap();
        if metadata.is_dir() && path != skipped {
            found.extend(survey(&path, skipped));
        }
        let content = if metadata.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        found.push((path, metadata.mode(), content));
    }
    found.sort();
    found
}
