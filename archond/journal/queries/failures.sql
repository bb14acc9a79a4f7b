-- name: insert
INSERT INTO failures (subject, item, work, source, request_id, receipt_id, failed_at, error, alert)
VALUES (:subject, :item, :work, :source, :request_id, :receipt_id, :now, :error, :alert);

-- name: delete
DELETE FROM failures WHERE subject = :subject AND item = :item AND work = :work RETURNING *;

-- name: request_of_work
SELECT request_id FROM failures WHERE subject = :subject AND item = :item AND work = :work;

-- name: follow
UPDATE failures SET request_id = :new, receipt_id = :receipt WHERE request_id = :old;

-- name: by_request
SELECT * FROM failures WHERE request_id = :request_id;

-- name: count_about
SELECT count(*) FROM failures WHERE subject = :subject;

-- name: newest_about
SELECT * FROM failures WHERE subject = :subject ORDER BY failed_at DESC LIMIT 1;

-- name: count
SELECT count(*) FROM failures WHERE source = :source;

-- name: newest
SELECT * FROM failures WHERE source = :source ORDER BY failed_at DESC, request_id DESC LIMIT :limit;

-- name: page
SELECT * FROM failures WHERE source = :source AND (failed_at, request_id) > (:failed_at, :request_id)
ORDER BY failed_at, request_id LIMIT :limit;

-- name: old_of_lanes
SELECT * FROM failures WHERE item = '' AND failed_at < :before AND (work = '' OR work LIKE :push);

-- name: with_error
SELECT runs.* FROM failures JOIN runs ON runs.id = failures.request_id
WHERE failures.source = :source AND failures.error LIKE :pattern AND runs.status || '' = 'failed'
ORDER BY failures.failed_at;

-- name: is_failed_run
SELECT 1 FROM runs WHERE id = :id AND status || '' = 'failed';

-- name: renew_request
UPDATE requests SET binding = :binding WHERE id = :id;

-- name: renew_run
UPDATE runs SET controls = :controls WHERE id = :id;
