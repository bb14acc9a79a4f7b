-- name: insert
INSERT INTO requests (
    id, receipt_id, source, host, lane, status, binding, revision, event_inputs, rules, error,
    item, reason, blocker, large_inputs, by_event, pushed_ref
) VALUES (
    :id, :receipt_id, :source, :host, :lane, :status, :binding, :revision, :event_inputs, :rules,
    :error, :item, :reason, :blocker, :large_inputs, :by_event, :pushed_ref
);

-- name: by_id
SELECT * FROM requests WHERE id = :id;

-- name: by_prefix
SELECT * FROM requests WHERE id >= :prefix AND id < :prefix || 'g' ORDER BY id LIMIT 2;

-- name: of_receipt
SELECT * FROM requests WHERE receipt_id = :receipt_id ORDER BY seq;

-- name: pending
SELECT * FROM requests WHERE status = 'pending' AND retry_at IS NULL AND host = :host
ORDER BY seq LIMIT :limit;

-- name: last_waiting
SELECT rank, line.id, source FROM line JOIN requests ON requests.id = line.id
WHERE kind <> 'continuation' AND rank < :below ORDER BY rank DESC LIMIT :limit;

-- name: claim
UPDATE requests SET status = 'preparing', owner = :owner WHERE id = :id AND status = 'pending';

-- name: owners
SELECT DISTINCT owner FROM requests WHERE owner IS NOT NULL;

-- name: unclaim
UPDATE requests SET status = 'pending', owner = NULL WHERE owner = :owner
    AND id = :id -- optional
RETURNING host;

-- name: prepared
-- usually one
UPDATE requests SET status = 'queued', owner = NULL, plan = :plan, reason = NULL
WHERE id = :id AND status IN ('pending', 'preparing') AND retry_at IS NULL;

-- name: prepare_anew
UPDATE requests SET status = 'pending', plan = NULL, binding = :binding, revision = :revision
WHERE id IN (
    SELECT id FROM line WHERE resource = :resource AND lane = :lane AND binding || '' = :key
        AND kind = 'request' AND aside IN ('', 'behind')
) AND (SELECT replay_of FROM receipts WHERE receipts.id = receipt_id) IS NULL;

-- name: put_off
UPDATE requests SET status = 'pending', owner = NULL, reason = :reason,
    failing_since = :failing_since, retry_at = :retry_at
WHERE id = :id;

-- name: retries_due
SELECT id FROM requests WHERE retry_at <= :now ORDER BY retry_at LIMIT :limit;

-- name: retry_all_at
UPDATE requests SET retry_at = :now WHERE retry_at IS NOT NULL;

-- name: retrying_from
SELECT id FROM requests WHERE retry_at IS NOT NULL AND source = :source;

-- name: retry_now
UPDATE requests SET retry_at = NULL WHERE id = :id RETURNING host;

-- name: settle
-- usually one
UPDATE requests
SET status = :status, owner = NULL, error = :error, reason = :reason, blocker = :blocker,
    retry_at = NULL
WHERE id = :id AND status IN ('pending', 'preparing', 'queued');

-- name: has_snapshot
-- usually one
SELECT 1 FROM snapshots WHERE digest = :digest;

-- name: insert_snapshot
INSERT INTO snapshots (digest, files) VALUES (:digest, :files);

-- name: snapshot
SELECT * FROM snapshots WHERE digest = :digest;
