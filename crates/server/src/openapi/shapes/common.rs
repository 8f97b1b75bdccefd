//! Pages, errors, and what belongs to no one resource.

use reinsman_eval::Report;
use reinsman_protocol::{Object, RequestId, Timestamp};

use super::{Number, typed};

requests! {
    pub(crate) struct Listing<const MAX: usize> {
        limit: Option<Number<1, MAX>>,
        /// The `next_page` of the page before.
        page: Option<String>,
        order: Option<SortOrder>,
        #[schemars(rename = "created_at[gt]")]
        after: Option<Timestamp>,
        #[schemars(rename = "created_at[gte]")]
        since: Option<Timestamp>,
        #[schemars(rename = "created_at[lt]")]
        before: Option<Timestamp>,
        #[schemars(rename = "created_at[lte]")]
        until: Option<Timestamp>,
    }

    enum SortOrder { Asc, Desc }

    pub(crate) struct ArchiveListing {
        include_archived: Option<bool>,
        #[schemars(flatten)]
        listing: Listing<100>,
    }

    pub(crate) struct ModelListing {
        after_id: Option<String>,
        before_id: Option<String>,
        limit: Option<Number<1, 1000>>,
        #[schemars(rename = "lifecycle[]")]
        lifecycle: Option<Vec<Lifecycle>>,
    }
}

replies! {
    #[schemars(rename = "{T}Page")]
    pub(crate) struct Page<T> { data: Vec<T>, next_page: Option<String> }

    /// The fields of the lists that are paged by id.
    pub(super) struct Ends { has_more: bool, first_id: Option<String>, last_id: Option<String> }

    pub(super) struct Stamps {
        id: String,
        created_at: Timestamp,
        updated_at: Timestamp,
        archived_at: Option<Timestamp>,
    }

    #[schemars(transform = typed("error"))]
    pub(crate) struct ErrorReply { error: ErrorBody, request_id: RequestId }

    struct ErrorBody { r#type: ErrorType, message: String, details: Option<ErrorDetails> }

    enum ErrorType {
        InvalidRequestError, AuthenticationError, PermissionError, NotFoundError, RequestTooLarge,
        RateLimitError, ApiError, MemoryPathConflictError, MemoryPreconditionFailedError,
    }

    struct ErrorDetails { error_code: String, current_state: Option<Object> }

    #[schemars(transform = typed("model"))]
    pub(crate) struct Model {
        id: String,
        display_name: String,
        created_at: Timestamp,
        lifecycle: Lifecycle,
        retires_at: Option<Timestamp>,
        max_input_tokens: Option<u64>,
        max_tokens: Option<u64>,
    }

    enum Lifecycle { Active, Deprecated, Retired }

    pub(crate) struct ModelPage { data: Vec<Model>, #[schemars(flatten)] ends: Ends }

    #[schemars(transform = typed(reinsman_eval::KIND))]
    pub(crate) struct Eval { #[schemars(flatten)] stamps: Stamps, #[schemars(flatten)] report: Report }

    pub(crate) struct Health { status: String }
}
