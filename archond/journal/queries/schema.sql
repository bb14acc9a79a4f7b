-- name: create
CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY, journal_id TEXT NOT NULL);

-- name: applied
SELECT number, journal_id FROM migrations ORDER BY number;

-- name: record
INSERT INTO migrations (number, journal_id) VALUES (:number, :journal_id);
