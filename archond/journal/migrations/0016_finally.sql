-- The `finally` commands that endings have made due. A row lasts until its command has ended.

CREATE TABLE finally_commands (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    request_id TEXT NOT NULL REFERENCES requests (id),
    status TEXT NOT NULL,
    host TEXT NOT NULL,
    -- Set if the request became a run: the home that has its log.
    home TEXT,
    resource TEXT NOT NULL,
    lane TEXT NOT NULL,
    -- The folder that the run held.
    checkout TEXT,
    since TEXT NOT NULL,
    owner TEXT,
    step TEXT
);
CREATE INDEX finally_by_lane ON finally_commands (resource, lane, seq);
CREATE INDEX finally_by_request ON finally_commands (request_id);
CREATE INDEX finally_by_checkout ON finally_commands (checkout) WHERE checkout IS NOT NULL;
CREATE INDEX finally_by_owner ON finally_commands (owner) WHERE owner IS NOT NULL;

-- Why its last `finally` failed.
ALTER TABLE requests ADD COLUMN finally_error TEXT;
