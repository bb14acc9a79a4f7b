-- Gives each column of the line one meaning, and calls a frozen workflow a snapshot.

CREATE TABLE old_line AS SELECT * FROM line;
DROP TABLE line;

-- Everything that waits for a slot. A request's rank is its arrival; paused runs rank below zero.
CREATE TABLE line (
    rank {integer_key},
    id TEXT NOT NULL UNIQUE,
    resource TEXT NOT NULL,
    lane TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- For a request, the host that starts it.
    host TEXT,
    -- For a paused run, its home, and the process that has reserved it if one has.
    home TEXT,
    owner TEXT,
    checkout TEXT NOT NULL DEFAULT '',
    skip INTEGER NOT NULL DEFAULT 0,
    -- It lacks only its checkout, or only room on that home. Another lane may free either.
    stalled_on_checkout INTEGER NOT NULL DEFAULT 0,
    stalled_on_home TEXT,
    -- Equal for requests that coalesce with, or replace, each other.
    twin TEXT
);

INSERT INTO line (
    rank, id, resource, lane, kind, host, home, owner, checkout, skip, stalled_on_checkout,
    stalled_on_home, twin
)
SELECT
    rank, place.id, place.resource, place.lane, kind,
    CASE WHEN kind <> 'continuation' THEN place.host END, runs.home, runs.owner, place.checkout,
    skip, CASE WHEN stalled_on = place.checkout THEN 1 ELSE 0 END,
    nullif(stalled_on, place.checkout), twin
FROM old_line AS place LEFT JOIN runs ON runs.id = place.id;
DROP TABLE old_line;

CREATE INDEX line_by_checkout ON line (resource, lane, checkout, rank);
CREATE INDEX line_watched ON line (resource, lane)
WHERE skip = 1 OR stalled_on_checkout = 1 OR stalled_on_home IS NOT NULL;
CREATE INDEX line_stalled_on_checkout ON line (checkout, rank) WHERE stalled_on_checkout = 1;
CREATE INDEX line_stalled_on_home ON line (stalled_on_home, rank) WHERE stalled_on_home IS NOT NULL;
CREATE UNIQUE INDEX line_by_twin ON line (twin) WHERE twin IS NOT NULL;

ALTER TABLE workflow_sources RENAME TO snapshots;

-- A pruner lists every snapshot here before it looks for their users. A new use removes the row.
DROP TABLE doubted_sources;
CREATE TABLE snapshots_to_prune (
    digest TEXT PRIMARY KEY,
    pruner TEXT NOT NULL
);
