-- name: has_history
SELECT EXISTS (SELECT 1 FROM runs WHERE seq > 0) OR EXISTS (SELECT 1 FROM receipts WHERE seq > 0);

-- name: next_binding
SELECT coalesce(binding_id, '/' || workflow_name) FROM runs
WHERE home = :home AND completed_at IS NOT NULL AND parent_id IS NULL
    AND coalesce(binding_id, '/' || workflow_name) > :after
ORDER BY 1 LIMIT 1;

-- name: nth_newest
SELECT completed_at, seq FROM runs
WHERE home = :home AND completed_at IS NOT NULL AND parent_id IS NULL
    AND coalesce(binding_id, '/' || workflow_name) = :binding
ORDER BY completed_at DESC, seq DESC LIMIT 1 OFFSET :newer;

-- name: ended
SELECT completed_at, seq,
    EXISTS (SELECT 1 FROM failures WHERE request_id = runs.id)
        OR EXISTS (SELECT 1 FROM finally_commands WHERE request_id = runs.id) AS is_needed,
    EXISTS (SELECT 1 FROM runs AS child WHERE child.parent_id = runs.id) AS has_children
FROM runs
WHERE home = :home AND completed_at IS NOT NULL AND parent_id IS NULL
    AND coalesce(binding_id, '/' || workflow_name) = :binding
    AND (completed_at, seq) > (:after_time, :after_seq) AND (completed_at, seq) < (:time, :seq)
ORDER BY completed_at, seq LIMIT :limit;

-- name: ended_runs
SELECT * FROM runs
WHERE home = :home AND completed_at IS NOT NULL AND parent_id IS NULL
    AND coalesce(binding_id, '/' || workflow_name) = :binding
    AND (completed_at, seq) > (:after_time, :after_seq)
ORDER BY completed_at, seq LIMIT :limit;

-- name: discard
INSERT INTO discarded_runs (home, id, run) VALUES (:home, :id, :run) ON CONFLICT DO NOTHING;

-- name: discarded
SELECT run FROM discarded_runs WHERE home = :home LIMIT :limit;

-- name: removed
DELETE FROM discarded_runs WHERE home = :home AND id = :id;

-- name: next_source
SELECT source FROM receipts WHERE source > :after ORDER BY source LIMIT 1;

-- name: nth_newest_run_received
SELECT received_at FROM receipts JOIN requests ON requests.receipt_id = receipts.id
WHERE requests.id = (
    SELECT id FROM runs WHERE source = :source AND coalesce(parent_id, '') = ''
    ORDER BY seq DESC LIMIT 1 OFFSET :newer
);

-- name: nth_newest_receipt
SELECT seq FROM receipts WHERE source = :source ORDER BY seq DESC LIMIT 1 OFFSET :newer;

-- name: receipt_after
SELECT seq + 1 FROM receipts WHERE id = :id;

-- name: receipts
SELECT receipts.seq, received_at, requests.status, requests.host, runs.id AS run_id,
    EXISTS (SELECT 1 FROM finally_commands WHERE request_id = requests.id) AS owes_finally,
    failures.request_id AS open_failure
FROM (
    SELECT * FROM receipts WHERE source = :source AND seq > :after ORDER BY seq LIMIT :limit
) AS receipts
LEFT JOIN requests ON requests.receipt_id = receipts.id
LEFT JOIN runs ON runs.id = requests.id
LEFT JOIN failures ON failures.request_id = requests.id
ORDER BY receipts.seq;

-- name: delete_receipt
DELETE FROM receipts WHERE seq = :seq;

-- name: snapshots
SELECT digest FROM snapshots;

-- name: clear_snapshots_to_prune
DELETE FROM snapshots_to_prune;

-- name: list_snapshots_to_prune
INSERT INTO snapshots_to_prune (digest, pruner) SELECT digest, :pruner FROM snapshots;

-- name: snapshot_used
DELETE FROM snapshots_to_prune WHERE digest = :digest;

-- name: delete_snapshot
DELETE FROM snapshots WHERE digest = :digest AND EXISTS (
    SELECT 1 FROM snapshots_to_prune WHERE digest = :digest AND pruner = :pruner
);

-- name: waiting_plans
SELECT rank AS seq, line.id, plan FROM line JOIN requests ON requests.id = line.id
WHERE rank > :after ORDER BY rank LIMIT :limit;

-- name: run_plans
SELECT seq, id, plan FROM runs WHERE seq > :after ORDER BY seq LIMIT :limit;
