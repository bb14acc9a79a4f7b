-- name: paused_runs
SELECT * FROM runs WHERE status = 'paused' AND home = :home AND last_activity_at > :future;

-- name: rate_starts
UPDATE rate_starts SET started_at = :now WHERE started_at > :future RETURNING binding;

-- name: costs
-- They are added again. An update would give two of one run's rows the same key.
DELETE FROM costs WHERE spent_at > :future RETURNING binding, run_id, usd;

-- name: event_starts
UPDATE event_starts SET started_at = :now WHERE started_at > :future;

-- name: global_pause
SELECT since, ends_at FROM global_pause WHERE since > :future;

-- name: preparations
UPDATE requests SET retry_at = :now, failing_since = :now
WHERE retry_at > :future AND failing_since > :future;

-- name: notices
UPDATE notices SET due_at = :now WHERE route IN (SELECT id FROM routes) AND due_at > :distant;

-- name: routes
UPDATE routes SET held_until = :now WHERE held_until > :distant;
