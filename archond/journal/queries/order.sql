-- name: unfailed
-- The newest of each kind is enough. A repeat stands for an older one, so each of those counts.
SELECT lane, max(requests.seq) FROM receipts JOIN requests ON receipt_id = receipts.id
WHERE receipts.source = :source AND receipts.seq > :after
    AND coalesce((SELECT status FROM runs WHERE id = requests.id), status)
        IN ('pending', 'preparing', 'queued', 'running', 'paused', 'completed')
    AND (SELECT coalesce(resumed_at, started_at) FROM runs WHERE id = requests.id) > :since -- optional
    AND (replay_of IS NULL OR receipts.seq + 0 > :asked) -- optional
    AND lane = :lane -- optional
GROUP BY lane, pushed_ref, revision, CASE WHEN replay_of IS NOT NULL THEN receipts.seq END;

-- name: request
SELECT * FROM requests WHERE seq = :seq;
