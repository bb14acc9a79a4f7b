-- name: insert
INSERT INTO actions (run_id, receipt_id, replay_of, action)
VALUES (:run_id, :receipt_id, :replay_of, :action);

-- name: of_run
SELECT seq, action FROM actions WHERE run_id = :run_id
UNION ALL
SELECT seq, action FROM actions WHERE receipt_id = :receipt_id
ORDER BY seq;

-- name: of_receipt
SELECT seq, action FROM actions WHERE receipt_id = :receipt_id
UNION ALL
SELECT seq, action FROM actions WHERE replay_of = :receipt_id
ORDER BY seq;
