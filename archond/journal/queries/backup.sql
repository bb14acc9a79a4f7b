-- name: census
SELECT
    (SELECT count(*) FROM runs),
    (SELECT count(*) FROM line WHERE rank > 0)
        + (SELECT count(*) FROM runs WHERE status IN ('pending', 'running', 'paused'));

-- name: resumable_runs
SELECT id FROM runs WHERE status IN ('pending', 'running', 'paused', 'failed');
