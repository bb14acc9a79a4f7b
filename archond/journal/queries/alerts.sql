-- name: by_subject
-- usually none
SELECT * FROM alerts WHERE subject = :subject;

-- name: save
INSERT INTO alerts (subject, watch, since, alert, audience, standing, is_open, due_at)
VALUES (:subject, :watch, :since, :alert, :audience, :standing, :is_open, :due_at)
ON CONFLICT (subject) DO UPDATE SET
    since = excluded.since, alert = excluded.alert, audience = excluded.audience,
    standing = excluded.standing, is_open = excluded.is_open, due_at = excluded.due_at;

-- name: delete
DELETE FROM alerts WHERE subject = :subject;

-- name: watched
SELECT * FROM alerts WHERE watch IS NOT NULL AND is_open = 1
    AND watch = :watch -- optional
;

-- name: due
-- A time that is too late was set by a wrong clock.
SELECT * FROM alerts WHERE due_at <= :now
UNION ALL SELECT * FROM alerts WHERE due_at > :too_late
LIMIT :limit;

-- name: is_disabled
SELECT 1 FROM triggers WHERE enabled_at IS NULL
    AND source = (SELECT source FROM failures WHERE subject = :subject LIMIT 1);

-- name: forget
DELETE FROM alerts WHERE since < :before AND watch IS NULL AND is_open = 1 AND NOT EXISTS (
    SELECT 1 FROM failures WHERE failures.subject = alerts.subject
) RETURNING subject;

-- name: by_prefix
SELECT * FROM alerts WHERE subject > :prefix AND subject < :prefix || 'g';

-- name: newest
SELECT * FROM alerts WHERE is_open = 1 ORDER BY since DESC LIMIT :limit;

-- name: received_at
SELECT received_at FROM requests JOIN receipts ON receipts.id = receipt_id
WHERE requests.id = :request_id;
