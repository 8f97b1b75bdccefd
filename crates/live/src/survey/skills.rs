//! Finds the skills of a project and of its user.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use reinsman_harness::SkillCard;

use super::{
    Locations,
    visible::{Author, Located, garbled, is_absent, left_out},
};
use reinsman_resources::frontmatter::{self, MAX_DESCRIPTION, MAX_NAME};

const PROJECT_FOLDERS: [&str; 3] = [".agents/skills", ".agent/skills", ".claude/skills"];
const FILE: &str = "SKILL.md";
const MAX_BYTES: usize = 64 * 1024;
/// How far below a folder of skills one may lie.
const MAX_DEPTH: usize = 5;
/// The files and folders that are looked at in one folder of skills.
const MAX_ENTRIES: usize = 2000;

#[derive(Default)]
pub(super) struct Found {
    cards: Vec<SkillCard>,
    faults: Vec<String>,
    /// The paths outside the project that a sandbox needs in order to read these skills.
    pub lent: Vec<PathBuf>,
}

struct Finder<'a> {
    locations: &'a Locations,
    called: &'a [String],
    found: Found,
    visited: HashSet<PathBuf>,
    entries_left: usize,
}

/// The skills, the nearest to the working directory first, and what went wrong with others.
pub(super) fn find(locations: &mut Locations, called: &[String]) -> (Vec<SkillCard>, Vec<String>) {
    let personal = personal(locations, called);
    personal.lent.into_iter().for_each(|path| locations.visible.add_lent(path));
    let mut finder = Finder::new(locations, called);
    let (above, inside): (Vec<_>, Vec<_>) =
        locations.folders.iter().partition(|up| locations.workdir.starts_with(up));
    for folder in above.into_iter().rev().chain(inside) {
        PROJECT_FOLDERS.iter().for_each(|name| finder.search(&folder.join(name), Author::Project));
    }
    let Found { cards: of_project, mut faults, .. } = finder.found;
    faults.extend(personal.faults);
    let mut cards = Vec::<SkillCard>::new();
    let mut by_name = HashMap::<String, usize>::new();
    for card in of_project.into_iter().chain(personal.cards) {
        match by_name.get(&card.name).map(|&index| &mut cards[index]) {
            // Projects keep copies of one skill for several tools, and only one may have that tool's key.
            Some(first) if first.description == card.description => {
                first.is_for_user_only |= card.is_for_user_only
            }
            Some(first) => {
                faults.push(left_out(card.path.as_ref(), format!("{} has the same name", first.path)))
            }
            None => {
                by_name.insert(card.name.clone(), cards.len());
                cards.push(card);
            }
        }
    }
    (cards, faults)
}

pub(super) fn personal(locations: &Locations, called: &[String]) -> Found {
    let mut finder = Finder::new(locations, called);
    for folder in locations.personal.iter().flat_map(|personal| personal.skill_folders()) {
        finder.search(&folder, Author::User);
    }
    let mut found = finder.found;
    found.lent.sort();
    found.lent.dedup_by(|inner, outer| inner.starts_with(outer));
    found
}

impl<'a> Finder<'a> {
    fn new(locations: &'a Locations, called: &'a [String]) -> Self {
        Self { locations, called, found: Found::default(), visited: HashSet::new(), entries_left: 0 }
    }

    fn search(&mut self, folder: &Path, author: Author) {
        let known = self.found.cards.len();
        self.entries_left = MAX_ENTRIES;
        self.visit(folder, author, 0);
        if self.entries_left == 0 {
            let fault =
                format!("only {MAX_ENTRIES} entries of {} were searched for skills", folder.display());
            self.found.faults.push(fault);
        }
        // One mount for all the skills in it makes a sandbox start sooner than one for each.
        if self.found.cards.len() > known
            && let Ok(located) = self.locations.visible.locate(folder, author)
        {
            self.lend(&located, &located.path);
        }
    }

    fn visit(&mut self, path: &Path, author: Author, depth: usize) {
        let listed = self
            .locations
            .visible
            .locate(path, author)
            .and_then(|folder| Ok((folder.entries(MAX_ENTRIES)?, folder)));
        let (names, folder) = match listed {
            Ok(listed) => listed,
            Err(error) if is_absent(&error) => return,
            Err(error) => return self.found.faults.push(left_out(path, error)),
        };
        if !self.visited.insert(folder.path.clone()) {
            return;
        }
        if let Some(file) = names.iter().find(|name| name.eq_ignore_ascii_case(FILE)) {
            let folder_name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Err(error) = self.read(&folder, &folder.path.join(file), &folder_name) {
                self.found.faults.push(left_out(&path.join(file), error));
            }
            if depth > 0 {
                return;
            }
        }
        for name in
            names.iter().filter(|name| depth < MAX_DEPTH && *name != ".git" && *name != "node_modules")
        {
            let Some(left) = self.entries_left.checked_sub(1) else { return };
            self.entries_left = left;
            self.visit(&folder.path.join(name), folder.author, depth + 1);
        }
    }

    fn read(&mut self, folder: &Located, path: &Path, folder_name: &str) -> io::Result<()> {
        let file = self.locations.visible.locate(path, folder.author)?;
        let read = file.text(MAX_BYTES)?;
        let skill = frontmatter::parse(&read.text).map_err(io::Error::other)?;
        let mut description = skill.description;
        if description.is_empty() && !skill.is_for_user_only {
            return Err(io::Error::other("its header has no `description`"));
        }
        if let Some((end, _)) =
            description.char_indices().nth(MAX_DESCRIPTION).filter(|_| !skill.is_for_user_only)
        {
            description.replace_range(end.., "…");
            let fault =
                format!("the description in {} is cut at {MAX_DESCRIPTION} characters", path.display());
            self.found.faults.push(fault);
        }
        if read.is_garbled && !skill.is_for_user_only {
            self.found.faults.push(garbled(path));
        }
        // The user must be able to type it as one word.
        let is_word =
            |name: &String| (1..=MAX_NAME).contains(&name.chars().count()) && !name.contains([' ', '/']);
        let name =
            skill.name.filter(is_word).unwrap_or_else(|| folder_name.replace(char::is_whitespace, "-"));
        self.lend(folder, &folder.path);
        // A linked file's own folder is the skill's only if the file is a skill's by name too.
        let is_lent =
            file.path.parent().is_some_and(|parent| file.path.ends_with(FILE) && self.lend(&file, parent));
        if !is_lent {
            self.lend(&file, &file.path);
        }
        self.found.cards.push(SkillCard {
            body: self.called.contains(&name).then_some(skill.body),
            name,
            description,
            path: file.path.display().to_string(),
            skill_id: None,
            is_for_user_only: skill.is_for_user_only,
        });
        Ok(())
    }

    /// Lends `path` for the sake of something of the user's, unless that would show their home or our data.
    fn lend(&mut self, needed: &Located, path: &Path) -> bool {
        let holds_settings = self.locations.personal.as_ref().is_some_and(|personal| {
            let mut folders = personal.skill_folders().into_iter();
            folders.any(|folder| folder.parent().is_some_and(|settings| settings.starts_with(path)))
        });
        let may_lend =
            needed.author == Author::User && !holds_settings && !self.locations.visible.holds_hidden(path);
        self.found.lent.extend(may_lend.then(|| path.to_owned()));
        may_lend
    }
}
