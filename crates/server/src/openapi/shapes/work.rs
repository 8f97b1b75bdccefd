//! The queue of a self-hosted environment, and its keys.

use reinsman_protocol::{EnvironmentId, Metadata, SessionId, Timestamp};

use super::{MetadataPatch, Number, Stamps, Text, tombstone, typed};

requests! {
    pub(crate) struct WorkChange { metadata: Option<MetadataPatch> }

    pub(crate) struct PollQuery { block_ms: Option<Number<1, 999>>, reclaim_older_than_ms: Option<u64> }

    pub(crate) struct HeartbeatQuery {
        desired_ttl_seconds: Option<Number<1, 3600>>,
        /// `NO_HEARTBEAT`, or the last `last_heartbeat`.
        expected_last_heartbeat: Option<String>,
    }

    pub(crate) struct StopParams { force: Option<bool> }

    pub(crate) struct EnvironmentKeyParams { name: Option<Text<0, 256>> }

    pub(crate) struct OrdersQuery {
        /// A `version`. The reply waits until the orders are others.
        after: Option<String>,
    }

    pub(crate) struct Runner { runner: Text<1, 64> }
}

replies! {
    #[schemars(transform = typed("work"))]
    pub(crate) struct Work {
        #[schemars(flatten)]
        stamps: Stamps,
        environment_id: EnvironmentId,
        data: WorkData,
        state: WorkState,
        metadata: Metadata,
        /// Only in the reply to a poll.
        secret: Option<String>,
        acknowledged_at: Option<Timestamp>,
        started_at: Option<Timestamp>,
        latest_heartbeat_at: Option<Timestamp>,
        stop_requested_at: Option<Timestamp>,
        stopped_at: Option<Timestamp>,
    }

    #[schemars(transform = typed("session"))]
    struct WorkData { id: SessionId }

    enum WorkState { Queued, Starting, Active, Stopping, Stopped }

    #[schemars(transform = typed("work_heartbeat"))]
    pub(crate) struct Heartbeat {
        state: WorkState,
        lease_extended: bool,
        last_heartbeat: String,
        ttl_seconds: u64,
    }

    #[schemars(transform = typed("work_queue_stats"))]
    pub(crate) struct QueueStats {
        depth: u64,
        pending: u64,
        oldest_queued_at: Option<Timestamp>,
        workers_polling: u64,
    }

    #[schemars(transform = typed("environment_key"))]
    pub(crate) struct EnvironmentKey {
        #[schemars(flatten)]
        stamps: Stamps,
        environment_id: EnvironmentId,
        name: Option<String>,
        /// Only in the first reply to the request that made it.
        key: Option<String>,
    }

    #[schemars(transform = tombstone("environment_key"))]
    pub(crate) struct DeletedEnvironmentKey { id: String }

    pub(crate) struct Nothing {}
}
