-- name: workflows
-- Steps from one name to the next in the index, so it costs as much for a million runs as for one.
WITH RECURSIVE names (name) AS (
    SELECT min(workflow_name) FROM runs
    UNION ALL
    SELECT (SELECT min(workflow_name) FROM runs WHERE workflow_name > name)
    FROM names WHERE name IS NOT NULL
)
SELECT name, (
    SELECT seq FROM runs WHERE seq >= :from_seq AND seq < :to_seq
        AND workflow_name = name AND :any_status = 1 -- optional
        AND workflow_name || '' = name AND (status = 'failed' OR retry_at IS NOT NULL) AND :failed = 1 -- optional
    ORDER BY seq DESC LIMIT 1
) FROM names WHERE lower(name) LIKE lower(:like) ESCAPE '!';

-- name: sources
WITH RECURSIVE names (name) AS (
    SELECT min(source) FROM runs WHERE source IS NOT NULL
    UNION ALL
    SELECT (SELECT min(source) FROM runs WHERE source > name) FROM names WHERE name IS NOT NULL
)
SELECT name, (
    SELECT seq FROM runs WHERE seq >= :from_seq AND seq < :to_seq
        AND source = name AND :any_status = 1 -- optional
        AND source || '' = name AND (status = 'failed' OR retry_at IS NOT NULL) AND :failed = 1 -- optional
    ORDER BY seq DESC LIMIT 1
) FROM names
WHERE lower(name) LIKE lower(CASE substr(name, 1, 8) WHEN 'trigger:' THEN :like_trigger ELSE :like END) ESCAPE '!';

-- name: sources_of_receipts
WITH RECURSIVE names (name) AS (
    SELECT min(source) FROM receipts
    UNION ALL
    SELECT (SELECT min(source) FROM receipts WHERE source > name) FROM names WHERE name IS NOT NULL
)
SELECT name, (
    SELECT max(seq) FROM receipts WHERE source = name AND seq >= :from_seq AND seq < :to_seq
) FROM names
WHERE lower(name) LIKE lower(CASE substr(name, 1, 8) WHEN 'trigger:' THEN :like_trigger ELSE :like END) ESCAPE '!';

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
