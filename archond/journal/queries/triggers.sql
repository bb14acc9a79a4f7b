-- name: by_source
SELECT * FROM triggers WHERE source = :source;

-- name: enabled
SELECT source FROM triggers WHERE enabled_at IS NOT NULL AND substr(source, 1, length(:prefix)) = :prefix;

-- name: enable
INSERT INTO triggers (source, binding, enabled_at, revision)
VALUES (:source, :binding, :now, :revision)
ON CONFLICT (source) DO UPDATE SET
    binding = :binding, enabled_at = coalesce(triggers.enabled_at, :now), revision = :revision,
    due_at = NULL, seen = NULL, note = NULL, failures = 0;

-- name: rebind
UPDATE triggers SET binding = :binding WHERE source = :source;

-- name: disable
UPDATE triggers SET
    missed_slot = NULL, gap = NULL, refused = NULL,
    enabled_at = NULL, revision = NULL, due_at = NULL, seen = NULL, note = NULL, failures = 0,
    memory = NULL
WHERE source = :source;

-- name: forget
DELETE FROM triggers WHERE source = :source;

-- name: move
UPDATE triggers SET due_at = :due_at, missed = missed + :missed WHERE source = :source;

-- name: see
UPDATE triggers SET seen = :seen WHERE source = :source;

-- name: remember
UPDATE triggers SET memory = :memory WHERE source = :source;

-- name: asked_for
SELECT last_request FROM triggers WHERE binding = :binding AND seen = :seen AND source <> :source;

-- name: note
UPDATE triggers SET note = :note WHERE source = :source;

-- name: fired
INSERT INTO triggers (source, binding, last_fired_at, last_request, fired, coalesced)
VALUES (:source, :binding, :now, :request, 1, :coalesced)
ON CONFLICT (source) DO UPDATE SET
    last_fired_at = :now, last_request = :request, fired = triggers.fired + 1,
    coalesced = triggers.coalesced + :coalesced;

-- name: duplicate
UPDATE triggers SET duplicates = duplicates + 1 WHERE source = :source;

-- name: failed
UPDATE triggers SET
    failures = failures + 1, own_error = :error, last_error = :error, last_error_at = :now
WHERE source = :source;

-- name: recovered
UPDATE triggers SET failures = 0 WHERE source = :source AND failures > 0;

-- name: run_completed
UPDATE triggers SET failed_runs = 0, missed_slot = NULL, last_success_at = :now
WHERE binding = :binding AND (source = :source OR last_request = :request)
RETURNING source, pace;

-- name: run_failed
UPDATE triggers SET
    failed_runs = failed_runs + 1, run_error = :error, last_error = :error, last_error_at = :now
WHERE binding = :binding AND (source = :source OR last_request = :request)
RETURNING source;

-- name: keep_pace
UPDATE triggers SET pace = :pace WHERE source = :source;

-- name: missed
UPDATE triggers SET missed_slot = :slot WHERE source = :source;

-- name: gap
UPDATE triggers SET gap = :gap WHERE source = :source;

-- name: refused
UPDATE triggers SET refused = :refused WHERE source = :source;

-- name: verified
UPDATE triggers SET refused = NULL WHERE source = :source AND refused IS NOT NULL;

-- name: forgive_failed_runs
UPDATE triggers SET failed_runs = 0 WHERE source = :source;

-- name: forgive_all
UPDATE triggers SET failed_runs = 0, missed_slot = NULL, gap = NULL, refused = NULL
WHERE source = :source;

-- name: recent
SELECT
    receipts.id AS receipt_id, received_at, receipts.outcome, receipts.reason, misses,
    requests.id AS request_id, requests.status AS request_status,
    coalesce(runs.error, requests.reason) AS error, runs.status AS run_status
FROM (SELECT * FROM receipts WHERE source = :source ORDER BY seq DESC LIMIT :limit) AS receipts
LEFT JOIN requests ON requests.receipt_id = receipts.id
LEFT JOIN runs ON runs.id = requests.id
ORDER BY receipts.seq DESC;

-- name: files
SELECT path, version FROM watched_files WHERE source = :source AND path > :after
ORDER BY path LIMIT :limit;

-- name: keep_file
INSERT INTO watched_files (source, path, version) VALUES (:source, :path, :version)
ON CONFLICT (source, path) DO UPDATE SET version = :version;

-- name: drop_file
DELETE FROM watched_files WHERE source = :source AND path = :path;

-- name: drop_files
DELETE FROM watched_files WHERE source = :source;
