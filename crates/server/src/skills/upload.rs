//! The form that a skill comes in.

use reinsman_protocol::SkillOrigin;
use reinsman_resources::{
    is_plain_path,
    skills::{Bundle, MAX_BYTES, MAX_FILES, Version},
};

use crate::{
    App,
    http::{Error, Form, Result},
};

pub(super) type SkillForm = Form<MAX_BYTES>;

pub(super) struct Upload {
    pub(super) display_name: Option<String>,
    pub(super) origin: Option<SkillOrigin>,
    pub(super) bundle: Bundle,
}

impl Upload {
    pub(super) async fn read(mut form: SkillForm) -> Result<Self> {
        let (mut files, mut display_name, mut origin) = (Vec::new(), None, None);
        while let Some(part) = form.next().await? {
            match part.name() {
                "files" if files.len() == MAX_FILES => {
                    return Err(Error::invalid(
                        "files",
                        format_args!("a skill holds at most {MAX_FILES} files"),
                    ));
                }
                "files" => {
                    let path = part.field.file_name().unwrap_or_default();
                    if !is_plain_path(path) {
                        return Err(Error::invalid(
                            "files",
                            format_args!("{path:?} is not a plain relative path"),
                        ));
                    }
                    files.push((path.to_owned(), part.bytes().await?));
                }
                "display_name" if display_name.is_none() => display_name = Some(part.text().await?),
                "source" if origin.is_none() => origin = Some(super::origin(&part.text().await?)?),
                _ => return Err(part.unexpected()),
            }
        }
        // The SDK sends a null as an empty field.
        let display_name = display_name.filter(|name| !name.is_empty());
        if display_name
            .as_ref()
            .is_some_and(|name| name.chars().count() > 255 || name.contains(char::is_control))
        {
            return Err(Error::invalid("display_name", "must be one line of at most 255 characters"));
        }
        let bundle = tokio::task::spawn_blocking(|| Bundle::new(files)).await;
        let bundle = bundle.unwrap_or_else(|_| Err("the archive cannot be read".into()));
        Ok(Self { display_name, origin, bundle: bundle.map_err(|problem| Error::invalid("files", problem))? })
    }

    pub(super) async fn store(self, app: &App, skill: &str) -> Result<Version> {
        let Bundle { name, description, zip } = self.bundle;
        let blob = app.services.blobs.put(&zip[..], u64::MAX).await?;
        Ok(Version { skill_id: skill.into(), name, description, blob })
    }
}
