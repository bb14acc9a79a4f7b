-- name: create
CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY, journal_id TEXT NOT NULL);

-- name: current
SELECT number AS version, journal_id FROM migrations ORDER BY number DESC LIMIT 1;

-- name: record
INSERT INTO migrations (number, journal_id) VALUES (:number, :journal_id);

-- name: owned_runs
SELECT id, owner FROM runs WHERE owner IS NOT NULL;
