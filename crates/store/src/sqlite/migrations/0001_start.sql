-- Times are microseconds since the epoch. Ids of sessions, threads and events are 16 bytes.

-- Rewritten by every append, so it holds nothing large.
CREATE TABLE sessions (
    key            INTEGER PRIMARY KEY,
    id             BLOB    NOT NULL UNIQUE,
    workspace      TEXT    NOT NULL,
    created_at     INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    archived_at    INTEGER,
    agent          BLOB    NOT NULL,
    agent_version  INTEGER NOT NULL,
    in_environment INTEGER NOT NULL,
    -- The status that lists show, or 'archived'.
    shelf          TEXT    NOT NULL,
    unfinished     INTEGER NOT NULL,
    has_queue      INTEGER NOT NULL,
    revision       INTEGER NOT NULL,
    length         INTEGER NOT NULL,
    -- The size of the log.
    bytes          INTEGER NOT NULL,
    lease_token    INTEGER NOT NULL,
    lease_owner    TEXT,
    budget         TEXT    NOT NULL,
    summary        TEXT    NOT NULL
) STRICT;

-- Every filter of a list is a range of one of these.
CREATE INDEX sessions_by_shelf ON sessions (workspace, in_environment, shelf, created_at, id);
CREATE INDEX sessions_by_agent ON sessions (agent, in_environment, shelf, created_at, id);
CREATE INDEX sessions_by_version ON sessions (agent, agent_version, in_environment, shelf, created_at, id);
CREATE INDEX sessions_unfinished ON sessions (key) WHERE unfinished;

CREATE TABLE definitions (
    key  INTEGER PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE attachments (
    key          INTEGER NOT NULL,
    memory_store TEXT    NOT NULL,
    PRIMARY KEY (key, memory_store)
) STRICT, WITHOUT ROWID;

CREATE INDEX attachments_by_store ON attachments (memory_store);

-- A slot is the session's key in the high half and a position in the low half. So a log is one range
-- of one tree, and an append updates no index.
CREATE TABLE entries (
    slot         INTEGER PRIMARY KEY,
    id           BLOB    NOT NULL,
    thread       BLOB    NOT NULL,
    processed_at INTEGER NOT NULL,
    type         TEXT    NOT NULL,
    public       INTEGER NOT NULL,
    listed       INTEGER NOT NULL,
    body         TEXT    NOT NULL
) STRICT;

CREATE TABLE inputs (
    slot    INTEGER PRIMARY KEY,
    -- The input without its content, which is all that admission reads.
    outline TEXT NOT NULL,
    body    TEXT NOT NULL
) STRICT;

CREATE TABLE records (
    kind        TEXT    NOT NULL,
    id          TEXT    NOT NULL,
    workspace   TEXT    NOT NULL,
    parent      TEXT,
    key         TEXT,
    revision    INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    archived_at INTEGER,
    blob        TEXT,
    -- The size of the body and the blob.
    bytes       INTEGER NOT NULL,
    body        TEXT    NOT NULL
) STRICT;

CREATE UNIQUE INDEX records_by_id ON records (id, kind, workspace);
CREATE INDEX records_by_time ON records (kind, created_at, id);
CREATE INDEX records_by_workspace ON records (workspace, kind, created_at, id);
CREATE INDEX records_live ON records (workspace, kind, created_at, id) WHERE archived_at IS NULL;
CREATE INDEX records_by_parent ON records (parent, kind, created_at, id) WHERE parent IS NOT NULL;
CREATE INDEX records_by_key ON records (kind, key, parent) WHERE key IS NOT NULL;
CREATE INDEX records_by_blob ON records (blob) WHERE blob IS NOT NULL;
CREATE UNIQUE INDEX records_unique_key ON records (kind, key, coalesce(parent, ''), workspace)
    WHERE key IS NOT NULL AND archived_at IS NULL;
