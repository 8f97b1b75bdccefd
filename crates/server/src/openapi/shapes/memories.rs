//! Memory stores, memories and their versions.

use reinsman_protocol::{Metadata, SessionId, Timestamp};

use super::{Listing, MetadataPatch, Number, Sha256, Stamps, Text, tombstone, typed};

requests! {
    pub(crate) struct MemoryStoreParams {
        name: Text<1, 255>,
        description: Option<Text<0, 1024>>,
        metadata: Option<MetadataPatch>,
    }

    pub(crate) struct MemoryStoreChange {
        name: Option<Text<1, 255>>,
        description: Option<Text<0, 1024>>,
        metadata: Option<MetadataPatch>,
    }

    pub(crate) struct MemoryParams { #[schemars(pattern("^/"))] path: String, content: String }

    pub(crate) struct MemoryChange {
        #[schemars(pattern("^/"))]
        path: Option<String>,
        content: Option<String>,
        precondition: Option<Precondition>,
    }

    #[schemars(transform = typed("content_sha256"))]
    struct Precondition { content_sha256: Sha256 }

    pub(crate) struct MemoryQuery { view: Option<MemoryView> }

    enum MemoryView { Basic, Full }

    pub(crate) struct MemoryDeletion { expected_content_sha256: Option<Sha256> }

    pub(crate) struct MemoryListing {
        view: Option<MemoryView>,
        depth: Option<Number<0, 1>>,
        /// Starts and ends with `/`.
        path_prefix: Option<String>,
        limit: Option<Number<1, 100>>,
        page: Option<String>,
    }

    pub(crate) struct MemoryVersionListing {
        view: Option<MemoryView>,
        memory_id: Option<String>,
        operation: Option<MemoryOperation>,
        session_id: Option<SessionId>,
        api_key_id: Option<String>,
        service_account_id: Option<String>,
        #[schemars(flatten)]
        listing: Listing<100>,
    }

    enum MemoryOperation { Created, Modified, Deleted }
}

replies! {
    #[schemars(transform = typed("memory_store"))]
    pub(crate) struct MemoryStore {
        #[schemars(flatten)]
        stamps: Stamps,
        name: String,
        description: String,
        metadata: Metadata,
    }

    #[schemars(transform = tombstone("memory_store"))]
    pub(crate) struct DeletedMemoryStore { id: String }

    #[schemars(transform = typed("memory"))]
    pub(crate) struct Memory {
        #[schemars(flatten)]
        stamps: Stamps,
        memory_store_id: String,
        memory_version_id: String,
        path: String,
        content: Option<String>,
        content_sha256: Sha256,
        content_size_bytes: u64,
    }

    #[schemars(untagged)]
    pub(crate) enum MemoryItem { Memory(Memory), Prefix(MemoryPrefix) }

    #[schemars(transform = typed("memory_prefix"))]
    pub(crate) struct MemoryPrefix { path: String }

    #[schemars(transform = typed("memory_deleted"))]
    pub(crate) struct DeletedMemory { id: String }

    #[schemars(transform = typed("memory_version"))]
    pub(crate) struct MemoryVersion {
        id: String,
        memory_store_id: String,
        memory_id: String,
        operation: MemoryOperation,
        path: Option<String>,
        content: Option<String>,
        content_sha256: Option<Sha256>,
        content_size_bytes: Option<u64>,
        created_at: Timestamp,
        created_by: Actor,
        redacted_at: Option<Timestamp>,
        redacted_by: Option<Actor>,
    }

    #[schemars(tag = "type")]
    enum Actor { SessionActor { session_id: SessionId }, ApiActor { api_key_id: String } }
}
