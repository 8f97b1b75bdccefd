//! The form that a skill comes in: the files of one directory, each named by its path, or one zip archive.

use reinsman_protocol::SkillOrigin;
use reinsman_request::{checked_texts, requests};
use reinsman_resources::{
    is_plain_path,
    skills::{Bundle, MAX_BYTES, MAX_FILES, Version},
};

use super::old_shape;
use crate::{
    App,
    http::{Error, Form, FormFields, Result},
};

requests! {
    pub(super) struct SkillForm {
        pub(super) display_name: Option<DisplayName>,
        /// With `anthropic`, the skill's id is its name.
        pub(super) source: Option<SkillOrigin>,
    }

    pub(super) struct SkillVersionForm {}
}

checked_texts! {
    pub(super) DisplayName(|name| name.chars().count() <= 255 && !name.contains(char::is_control),
        "one line of at most 255 characters", "maxLength": 255);
}

impl FormFields for SkillForm {
    const REFUSED: &[(&str, &str)] = &[("display_title", old_shape::REMEDY)];
    const FILE_FIELD: &str = "files";
    const MAX_FILES: usize = MAX_FILES;
    const MAX_BYTES: usize = MAX_BYTES;
}

impl FormFields for SkillVersionForm {
    const FILE_FIELD: &str = SkillForm::FILE_FIELD;
    const MAX_FILES: usize = MAX_FILES;
    const MAX_BYTES: usize = MAX_BYTES;
}

pub(super) async fn read_bundle(form: &mut Form<impl FormFields>) -> Result<Bundle> {
    let mut files = Vec::new();
    while let Some(file) = form.next_file().await? {
        let path = file.field.file_name().unwrap_or_default();
        if !is_plain_path(path) {
            return Err(Error::invalid("files", format_args!("{path:?} is not a plain relative path")));
        }
        files.push((path.to_owned(), file.bytes().await?));
    }
    let bundle = reinsman_task::spawn_blocking(|| Bundle::new(files).map_err(|why| why.to_string())).await;
    let bundle = bundle.unwrap_or_else(|_| Err("the archive cannot be read".into()));
    bundle.map_err(|problem| Error::invalid("files", problem))
}

pub(super) async fn store_bundle(app: &App, bundle: Bundle, skill: &str) -> Result<Version> {
    let Bundle { name, description, zip } = bundle;
    let blob = app.services.blobs.put(&zip[..], u64::MAX).await?;
    Ok(Version { skill_id: skill.into(), name, description, blob })
}
