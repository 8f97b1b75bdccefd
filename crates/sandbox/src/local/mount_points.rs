//! Bubblewrap makes mount points and links in directories that an earlier sandbox could write to. It must not be led
//! elsewhere by what that one left, nor be stopped by it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use reinsman_protocol::HandId;

use super::{
    computer,
    files::open_up,
    view::{Source, View},
};
use crate::{Error, about};

/// `dir` is the session's own directory. Nothing is changed outside it.
pub(super) fn clear(view: &mut View, dir: &Path) -> Result<(), Error> {
    let mut taken = Vec::new();
    let of_bubblewrap = [PathBuf::from("/dev"), PathBuf::from("/proc")];
    let of_bubblewrap = of_bubblewrap.iter().map(|inside| (inside, &Source::Memory));
    for (inside, source) in view.layout.iter().chain(of_bubblewrap) {
        let (base, host) = match inside.parent().and_then(|up| view.mount_of(up)) {
            Some((base, Source::Writable(host))) => (base, host.clone()),
            Some((base, Source::Stack(stack))) => {
                (base, stack.kept.join(computer::ROOT).join(base.file_name().unwrap_or_default()))
            }
            _ => continue,
        };
        let way = inside.strip_prefix(base).unwrap_or(inside);
        if !host.starts_with(dir) {
            if let Some(link) =
                way.ancestors().map(|it| host.join(it)).find(|it| *it != host && it.is_symlink())
            {
                return Err(Error::Refused(format!("cannot mount through the link {}", link.display())));
            }
        } else if !clear_way(host, way, source)? {
            taken.push(inside.clone());
        }
    }
    view.layout.retain(|inside, _| !taken.contains(inside));
    Ok(())
}

/// False if the agent has put something of its own in the place of a link. That stays.
fn clear_way(mut path: PathBuf, way: &Path, source: &Source) -> Result<bool, Error> {
    let mut names = way.iter().peekable();
    while let Some(name) = names.next() {
        if !path.exists() {
            break;
        }
        // Bubblewrap could see what this process cannot.
        open_up(&path)?;
        path.push(name);
        let Ok(found) = fs::symlink_metadata(&path) else { break };
        let fits = match source {
            _ if found.is_symlink() => false,
            _ if names.peek().is_some() => found.is_dir(),
            Source::Link(_) => return Ok(false),
            Source::ReadOnly(host) | Source::Writable(host) if !host.is_dir() => found.is_file(),
            _ => found.is_dir(),
        };
        if found.is_symlink() {
            fs::remove_file(&path).map_err(about(&path))?;
        } else if !fits {
            let aside = path.with_file_name(format!("moved-{:08x}", HandId::random().bits() as u32));
            fs::rename(&path, aside).map_err(about(&path))?;
        }
    }
    Ok(true)
}
