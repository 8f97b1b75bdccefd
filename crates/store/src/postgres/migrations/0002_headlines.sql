-- Each node that joins fills in the rows that are missing, since older nodes may still be making sessions.
CREATE TABLE headlines (
    key           BIGINT PRIMARY KEY REFERENCES definitions ON DELETE CASCADE,
    environment   TEXT,
    idle_reason   TEXT,
    name_words    TEXT NOT NULL,
    message_words TEXT,
    first_message TEXT
);
