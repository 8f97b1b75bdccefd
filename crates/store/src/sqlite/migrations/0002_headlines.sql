-- What lists show and search beside a session's row. It repeats the definition and the log, and is narrow, so that a
-- search reads little. Each session gets its row in the transaction that makes this table.
CREATE TABLE headlines (
    key           INTEGER PRIMARY KEY REFERENCES definitions ON DELETE CASCADE,
    environment   TEXT,
    idle_reason   TEXT,
    -- The session's id, title, agent and directory, in lower case.
    name_words    TEXT NOT NULL,
    -- The first message, in lower case.
    message_words TEXT,
    first_message TEXT
) STRICT;
