-- These three step from one name to the next in an index, and never read two rows of one name.

-- name: workflows
WITH RECURSIVE names (name) AS (
    SELECT min(workflow_name) FROM runs
    UNION ALL
    SELECT (SELECT min(workflow_name) FROM runs WHERE workflow_name > name) FROM names WHERE name IS NOT NULL
)
SELECT name FROM names WHERE name IS NOT NULL;

-- name: sources
WITH RECURSIVE names (name) AS (
    SELECT min(source) FROM runs WHERE source IS NOT NULL
    UNION ALL
    SELECT (SELECT min(source) FROM runs WHERE source > name) FROM names WHERE name IS NOT NULL
)
SELECT name FROM names WHERE name IS NOT NULL;

-- name: sources_of_receipts
WITH RECURSIVE names (name) AS (
    SELECT min(source) FROM receipts
    UNION ALL
    SELECT (SELECT min(source) FROM receipts WHERE source > name) FROM names WHERE name IS NOT NULL
)
SELECT name FROM names WHERE name IS NOT NULL;

-- name: runs_from
SELECT seq, id, workflow_name, source FROM runs WHERE seq >= :seq ORDER BY seq LIMIT :limit;

-- name: receipts_from
SELECT seq, id, NULL, source FROM receipts WHERE seq >= :seq ORDER BY seq LIMIT :limit;

-- name: triggers
SELECT source FROM triggers WHERE source LIKE :like_trigger ESCAPE '!';

-- name: receipts_like
SELECT seq FROM receipts WHERE seq >= :from_seq AND seq < :to_seq
    AND lower(source) LIKE CASE substr(source, 1, 8) WHEN 'trigger:' THEN :like_trigger ELSE :like END ESCAPE '!'
ORDER BY seq DESC LIMIT :limit;

-- name: runs_by_id
-- Each filter is spelled so that it can use no index, or it might be preferred to that of the ids.
SELECT seq FROM runs WHERE id >= :prefix AND id < :prefix || 'g'
    AND seq + 0 >= :from_seq AND seq + 0 < :to_seq
    AND project || '' = :project -- optional
    AND status || '' = :status -- optional
    AND workflow_name || '' = :workflow -- optional
    AND user_id || '' = :user_id -- optional
    AND source || '' = :source -- optional
LIMIT :limit;

-- name: receipts_by_id
-- A request's id is also its run's.
SELECT seq, source FROM receipts WHERE id IN (
    SELECT id FROM (
        SELECT id FROM receipts WHERE id >= :prefix AND id < :prefix || 'g' LIMIT :limit
    ) AS own
    UNION ALL
    SELECT receipt_id FROM (
        SELECT receipt_id FROM requests WHERE id >= :prefix AND id < :prefix || 'g' LIMIT :limit
    ) AS of_requests
);
