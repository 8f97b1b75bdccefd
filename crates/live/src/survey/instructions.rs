//! Finds `AGENTS.md`, the files that stand in for it, and what those import.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use reinsman_harness::{InstructionFile, Scope, Wanted};

use super::{
    Locations,
    visible::{Author, Located, garbled, is_absent, left_out},
};

/// A folder's instructions are in the first of these that can be read.
const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// What lies in these was written for other people's projects.
const FOREIGN_FOLDERS: [&str; 3] = ["node_modules", "site-packages", ".git"];
const MAX_BYTES: usize = 64 * 1024;
const MAX_IMPORT_DEPTH: usize = 5;
/// For one folder's instructions, through all their imports.
const MAX_IMPORTS: usize = 30;

struct Finder<'a> {
    locations: &'a Locations,
    files: Vec<InstructionFile>,
    faults: Vec<String>,
}

/// The files, the most general first, and what went wrong with others.
pub(super) fn find(locations: &Locations, wanted: &Wanted) -> (Vec<InstructionFile>, Vec<String>) {
    let mut finder = Finder { locations, files: Vec::new(), faults: Vec::new() };
    if wanted.project {
        if let Some(personal) = &locations.personal {
            finder.read_first(personal.instruction_files(), Author::User, &Scope::User);
        }
        locations.folders.iter().for_each(|folder| finder.read_folder(folder, &Scope::Project));
    }
    let mut searched = HashSet::new();
    for (thread, path) in &wanted.touched {
        for folder in folders_down_to(locations, path) {
            if searched.insert((*thread, folder.clone())) {
                let scope = Scope::Folder { folder: folder.display().to_string(), thread: *thread };
                finder.read_folder(&folder, &scope);
            }
        }
    }
    (finder.files, finder.faults)
}

/// The project's folders on the way to a path, without those whose instructions always apply.
fn folders_down_to(locations: &Locations, path: &str) -> Vec<PathBuf> {
    let path = locations.workdir.join(path);
    // A call may name a folder that it has removed, or has failed to make.
    let located = path.ancestors().find_map(|path| locations.visible.locate(path, Author::Project).ok());
    let (Some(located), Some(top)) = (located, locations.folders.first()) else { return Vec::new() };
    let Ok(inside) = located.path.strip_prefix(top) else { return Vec::new() };
    let own = inside.iter().take_while(|name| !FOREIGN_FOLDERS.iter().any(|foreign| name == foreign));
    let folders = own.scan(top.clone(), |folder, name| {
        folder.push(name);
        Some(folder.clone())
    });
    folders.filter(|folder| !locations.folders.contains(folder)).collect()
}

impl Finder<'_> {
    fn read_folder(&mut self, folder: &Path, scope: &Scope) {
        self.read_first(NAMES.map(|name| folder.join(name)), Author::Project, scope);
    }

    fn read_first(&mut self, paths: impl IntoIterator<Item = PathBuf>, author: Author, scope: &Scope) {
        for path in paths {
            match self.read(&path, author, scope) {
                // In a project's `AGENTS.md`, an `@` has no meaning.
                Ok(_) if author == Author::Project && path.ends_with(NAMES[0]) => return,
                Ok((located, imports)) => {
                    let mut seen = HashSet::from([located.path.clone()]);
                    return self.import(&located, imports, scope, 1, &mut seen);
                }
                Err(error) if is_absent(&error) => {}
                Err(error) => self.fault(left_out(&path, error)),
            }
        }
    }

    /// Adds a file, and returns the paths that it would import.
    fn read(
        &mut self,
        path: &Path,
        author: Author,
        scope: &Scope,
    ) -> std::io::Result<(Located, Vec<String>)> {
        let located = self.locations.visible.locate(path, author)?;
        let read = located.text(MAX_BYTES)?;
        if read.is_garbled {
            self.fault(garbled(path));
        }
        let imports = imports(&read.text);
        let path = located.path.display().to_string();
        if !read.text.trim().is_empty() {
            self.files.push(InstructionFile {
                path,
                scope: scope.clone(),
                text: read.text,
                has_more: read.has_more,
            });
        }
        Ok((located, imports))
    }

    fn import(
        &mut self,
        by: &Located,
        names: Vec<String>,
        scope: &Scope,
        depth: usize,
        seen: &mut HashSet<PathBuf>,
    ) {
        for name in names {
            let path = match (name.strip_prefix("~/"), &self.locations.personal) {
                (None, _) => by.path.with_file_name("").join(&name),
                (Some(rest), Some(personal)) => personal.home.join(rest),
                (Some(_), None) => Path::new("/").join(&name),
            };
            let read = self.locations.visible.locate(&path, by.author).and_then(|located| {
                // A folder is only pointed at.
                if located.entries(0).is_ok() || !seen.insert(located.path) {
                    return Ok(None);
                }
                if depth > MAX_IMPORT_DEPTH || seen.len() > MAX_IMPORTS + 1 {
                    let why = format!("imports stop at {MAX_IMPORTS} files and {MAX_IMPORT_DEPTH} levels");
                    return Err(std::io::Error::other(why));
                }
                self.read(&path, by.author, scope).map(Some)
            });
            let why = match read {
                Ok(Some((located, imports))) => {
                    self.import(&located, imports, scope, depth + 1, seen);
                    continue;
                }
                Err(error) if !is_absent(&error) => error.to_string(),
                Err(_) if name.ends_with(".md") => "it does not exist".into(),
                // Such as a person's handle, or a package.
                _ => continue,
            };
            self.fault(format!("@{name}, which {} imports, is left out: {why}", by.path.display()));
        }
    }

    fn fault(&mut self, fault: String) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }
}

/// The words that begin with `@`, outside Markdown's code.
fn imports(text: &str) -> Vec<String> {
    let mut is_fenced = false;
    let prose = text.lines().filter(|line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_fenced ^= is_fence;
        !is_fenced && !is_fence
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let names = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
    let names = names.map(|name| name.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']));
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
