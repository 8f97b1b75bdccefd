//! Files and skills.

use reinsman_protocol::{SessionId, SkillOrigin, Timestamp};

use super::{Binary, Ends, List, Listing, Number, Page, Stamps, Text, tombstone, typed};

requests! {
    pub(crate) struct FileForm { file: Binary, expires_in_seconds: Option<Number<3600, 7_776_000>> }

    pub(crate) struct FileListing {
        /// Goes with no other parameter but `scope_id`.
        #[schemars(rename = "ids[]")]
        ids: Option<Vec<String>>,
        scope_id: Option<String>,
        after_id: Option<String>,
        before_id: Option<String>,
        #[schemars(flatten)]
        listing: Listing<1000>,
    }

    pub(crate) struct SkillForm {
        #[schemars(flatten)]
        version: SkillVersionForm,
        display_name: Option<Text<0, 255>>,
        /// With `anthropic`, the skill's id is its name.
        source: Option<SkillOrigin>,
    }

    pub(crate) struct SkillVersionForm {
        /// The files of one directory, each named by its path, or one zip archive.
        files: List<Binary, 1, 1000>,
    }

    pub(crate) struct SkillListing {
        source: Option<SkillOrigin>,
        #[schemars(flatten)]
        listing: Listing<1000>,
    }
}

replies! {
    #[schemars(transform = typed("file"))]
    pub(crate) struct File {
        #[schemars(flatten)]
        stamps: Stamps,
        filename: String,
        mime_type: String,
        size_bytes: u64,
        downloadable: bool,
        expires_at: Option<Timestamp>,
        scope: Option<FileScope>,
    }

    #[schemars(transform = typed("session"))]
    struct FileScope { id: SessionId }

    pub(crate) struct FileList { #[schemars(flatten)] page: Page<File>, #[schemars(flatten)] ends: Ends }

    #[schemars(transform = tombstone("file"))]
    pub(crate) struct DeletedFile { id: String }

    #[schemars(transform = typed("skill"))]
    pub(crate) struct Skill {
        #[schemars(flatten)]
        stamps: Stamps,
        display_name: String,
        latest_version_id: String,
        source: SkillSource,
    }

    struct SkillSource { r#type: SkillOrigin }

    #[schemars(transform = typed("skill_version"))]
    pub(crate) struct SkillVersion {
        #[schemars(flatten)]
        stamps: Stamps,
        skill_id: String,
        name: String,
        description: String,
    }

    #[schemars(transform = tombstone("skill"))]
    pub(crate) struct DeletedSkill { id: String }

    #[schemars(transform = tombstone("skill_version"))]
    pub(crate) struct DeletedSkillVersion { id: String }
}
