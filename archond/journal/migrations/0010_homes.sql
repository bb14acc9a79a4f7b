-- Where each home was last seen, which tells it from a copy, and what its clock has shown.

CREATE TABLE homes (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    -- The machine's name and the folder's inode. NULL where they are not known.
    machine TEXT,
    inode TEXT,
    -- The latest reading of its clock that is taken to be right.
    trusted_at TEXT NOT NULL,
    -- The first reading after a jump, until the clock has gone on from there for long enough.
    doubted_at TEXT
);
