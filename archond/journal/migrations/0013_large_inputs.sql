-- A large input is stored once, in parts, however many requests and runs have it.

CREATE TABLE large_inputs (
    digest TEXT NOT NULL,
    part INTEGER NOT NULL,
    json {bytes} NOT NULL,
    PRIMARY KEY (digest, part)
);

-- Each row has one of the two ids. A value with no row left can be deleted.
CREATE TABLE large_input_uses (
    digest TEXT NOT NULL,
    request_id TEXT REFERENCES requests (id) ON DELETE CASCADE,
    run_id TEXT REFERENCES runs (id) ON DELETE CASCADE
);
CREATE INDEX large_input_uses_by_digest ON large_input_uses (digest);
CREATE INDEX large_input_uses_by_request ON large_input_uses (request_id);
CREATE INDEX large_input_uses_by_run ON large_input_uses (run_id);

-- The digests of those of its event's inputs that are large, by name.
ALTER TABLE requests ADD COLUMN large_inputs TEXT NOT NULL DEFAULT '{{}}';
