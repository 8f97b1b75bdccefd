-- Times are microseconds since the epoch. Ids of sessions, threads and events are 16 bytes.

-- Rewritten by every append, so it holds nothing large.
CREATE TABLE sessions (
    key            INTEGER PRIMARY KEY,
    id             BLOB    NOT NULL UNIQUE,
    created_at     INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    archived_at    INTEGER,
    agent          BLOB    NOT NULL,
    agent_version  INTEGER NOT NULL,
    in_environment INTEGER NOT NULL,
    -- The status that lists show, or 'archived'.
    shelf          TEXT    NOT NULL,
    unfinished     INTEGER NOT NULL,
    revision       INTEGER NOT NULL,
    length         INTEGER NOT NULL,
    lease_token    INTEGER NOT NULL,
    lease_owner    TEXT,
    budget         TEXT    NOT NULL,
    summary        TEXT    NOT NULL
) STRICT;

-- Every filter of a list is a range of one of these.
CREATE INDEX sessions_by_shelf ON sessions (in_environment, shelf, created_at, id);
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
    id      BLOB NOT NULL,
    -- The input without its content, which is all that admission reads.
    outline TEXT NOT NULL,
    body    TEXT NOT NULL
) STRICT;

CREATE TABLE records (
    kind        TEXT    NOT NULL,
    id          TEXT    NOT NULL,
    parent      TEXT,
    key         TEXT,
    revision    INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    archived_at INTEGER,
    body        TEXT    NOT NULL,
    UNIQUE (id, kind)
) STRICT;

CREATE INDEX records_by_time ON records (kind, created_at, id);
CREATE INDEX records_live ON records (kind, created_at, id) WHERE archived_at IS NULL;
CREATE INDEX records_by_parent ON records (parent, kind, created_at, id) WHERE parent IS NOT NULL;
CREATE INDEX records_by_key ON records (kind, key, parent) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX records_unique_key ON records (kind, key, coalesce(parent, ''))
    WHERE key IS NOT NULL AND archived_at IS NULL;

-- However a record comes to give up its blob, the same transaction notes the blob for `Blobs::sweep`.
CREATE TRIGGER blob_of_deleted AFTER DELETE ON records WHEN old.body ->> '$.blob.id' IS NOT NULL
BEGIN
    INSERT OR IGNORE INTO records VALUES ('loose_blob', old.body ->> '$.blob.id', NULL, NULL, 0, 0, 0, NULL, 'null');
END;

CREATE TRIGGER blob_of_replaced AFTER UPDATE OF body ON records
WHEN old.body ->> '$.blob.id' <> coalesce(new.body ->> '$.blob.id', '')
BEGIN
    INSERT OR IGNORE INTO records VALUES ('loose_blob', old.body ->> '$.blob.id', NULL, NULL, 0, 0, 0, NULL, 'null');
END;
