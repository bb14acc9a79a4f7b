-- name: open
INSERT INTO alerts (subject, watch, since, alert) VALUES (:subject, :watch, :now, :alert)
ON CONFLICT (subject) DO UPDATE SET alert = excluded.alert;

-- name: clear
DELETE FROM alerts WHERE subject = :subject RETURNING *;

-- name: watched
SELECT * FROM alerts WHERE watch IS NOT NULL
    AND watch = :watch -- optional
;

-- name: forget
DELETE FROM alerts WHERE since < :before AND watch IS NULL RETURNING subject;

-- name: newest
SELECT * FROM alerts ORDER BY since DESC LIMIT :limit;

-- name: received_at
SELECT received_at FROM requests JOIN receipts ON receipts.id = receipt_id
WHERE requests.id = :request_id;
