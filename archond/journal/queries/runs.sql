-- name: insert
INSERT INTO runs (
    id, status, user_id, workflow_name, project, plan, home, resource, lane, slot, checkout, host,
    owner, source, receipt_id, binding_id, parent_id, parent_step, detach, crash_tries,
    item, controls, deadline, started_at, last_activity_at
) VALUES (
    :id, :status, :user_id, :workflow_name, :project, :plan, :home, :resource, :lane, :slot,
    :checkout, :host, :owner, :source, :receipt_id, :binding_id, :parent_id, :parent_step, :detach,
    :crash_tries, :item, :controls, :deadline, :started_at, :last_activity_at
);

-- name: update
UPDATE runs SET
    status = :status, slot = :slot, checkout = :checkout, owner = :owner, execution = :execution,
    crash_tries = :crash_tries, pause = :pause, question = :question, wake_at = :wake_at,
    awaited_event = :awaited_event, cancel_requested_at = :cancel_requested_at,
    retries_used = :retries_used, free_retries_used = :free_retries_used, retry_at = :retry_at,
    deadline = :deadline, seconds_left = :seconds_left, worked_seconds = :worked_seconds,
    outcome = :outcome, result = :result, error = :error, cost_usd = :cost_usd,
    resumed_at = :resumed_at, last_activity_at = :last_activity_at, completed_at = :completed_at
WHERE id = :id;

-- name: delete
DELETE FROM runs WHERE id = :id;

-- name: count
INSERT INTO run_counts (project, status, runs) VALUES (:project, :status, :change)
ON CONFLICT (project, status) DO UPDATE SET runs = run_counts.runs + excluded.runs;

-- name: recount
INSERT INTO run_counts (project, status, runs) VALUES (:project, :before, -1), (:project, :status, 1)
ON CONFLICT (project, status) DO UPDATE SET runs = run_counts.runs + excluded.runs;

-- name: counts
SELECT status, CAST(sum(runs) AS BIGINT) FROM run_counts WHERE TRUE
    AND project = :project -- optional
GROUP BY status;

-- name: by_id
SELECT * FROM runs WHERE id = :id;

-- name: by_prefix
SELECT * FROM runs WHERE id >= :prefix AND id < :prefix || 'g' ORDER BY id LIMIT 2;

-- name: page
-- SQLite can't tell which filter is the narrowest, so only the one given as `by_…` gets its index.
SELECT * FROM runs WHERE TRUE
    AND project = :by_project -- optional
    AND status = :by_status -- optional
    AND workflow_name = :by_workflow -- optional
    AND user_id = :by_user_id -- optional
    AND source = :by_source -- optional
    AND source || '' = :failed_source AND (status = 'failed' OR retry_at IS NOT NULL) -- optional
    AND workflow_name || '' = :failed_workflow AND (status = 'failed' OR retry_at IS NOT NULL) -- optional
    AND project || '' = :project -- optional
    AND status || '' = :status -- optional
    AND workflow_name || '' = :workflow -- optional
    AND user_id || '' = :user_id -- optional
    AND source || '' = :source -- optional
    AND (lower(workflow_name || '') LIKE lower(:like) ESCAPE '!' OR lower(source) LIKE lower(CASE substr(source, 1, 8) WHEN 'trigger:' THEN :like_trigger ELSE :like END) ESCAPE '!') -- optional
    AND seq >= :from_seq -- optional
    AND seq < :to_seq -- optional
ORDER BY seq DESC LIMIT :limit;

-- name: seq_of
SELECT seq FROM runs WHERE id = :id;

-- name: of_source
SELECT id, seq, started_at FROM runs WHERE source = :source
    AND seq < :before -- optional
ORDER BY seq DESC LIMIT :limit;

-- name: failed_of_source
SELECT id, seq, started_at FROM runs
WHERE source || '' = :source AND (status = 'failed' OR retry_at IS NOT NULL)
    AND seq < :before -- optional
ORDER BY seq DESC LIMIT :limit;

-- name: seq_range
SELECT (SELECT coalesce(min(seq), 0) FROM runs), (SELECT coalesce(max(seq), -1) FROM runs);

-- name: first_from
SELECT * FROM runs WHERE seq >= :seq ORDER BY seq LIMIT 1;

-- name: first_since
-- A binary search. The answer always lies from `low` to `low + size`.
WITH RECURSIVE halves (low, size) AS (
    SELECT CAST(:low AS BIGINT), CAST(:size AS BIGINT)
    UNION ALL
    SELECT CASE WHEN (
        SELECT started_at FROM runs WHERE seq >= low + size / 2 ORDER BY seq LIMIT 1
    ) < :since THEN low + size - size / 2 ELSE low END, size / 2
    FROM halves WHERE size > 0
)
SELECT max(low) FROM halves;

-- name: asking
SELECT * FROM runs WHERE question IS NOT NULL
    AND project || '' = :project -- optional
ORDER BY seq;

-- name: awaiting
SELECT * FROM runs WHERE awaited_event = :event;

-- name: live_in_lane
SELECT * FROM runs WHERE resource = :resource AND lane = :lane AND slot IS NOT NULL
UNION ALL
SELECT * FROM runs
WHERE resource = :resource AND lane = :lane AND slot IS NULL AND completed_at IS NULL;

-- name: supersede
UPDATE runs SET superseded_by = :request_id WHERE id = :id;

-- name: children
SELECT * FROM runs WHERE parent_id = :parent_id;

-- name: child
SELECT * FROM runs WHERE parent_id = :parent_id AND parent_step = :parent_step;

-- name: owned
SELECT * FROM runs WHERE owner IS NOT NULL AND home = :home;

-- name: pending
SELECT * FROM runs WHERE status = 'pending' AND home = :home;

-- name: touch
-- usually one
UPDATE runs SET last_activity_at = :now
WHERE id = :id AND owner || '' = :owner AND status || '' = 'running'
    AND cancel_requested_at IS NULL;

-- name: steps
SELECT path, kind, state, started_at, ended_at, output, error, cost_usd, memo
FROM steps WHERE run_id = :run_id ORDER BY seq;

-- name: step_previews
SELECT path, kind, state, started_at, ended_at, error, cost_usd, substr(output, 1, :length) AS output
FROM steps WHERE run_id = :run_id ORDER BY seq;

-- name: skipped_memos
SELECT path, kind, memo FROM steps WHERE run_id = :run_id AND state = 'skipped';

-- name: save_step
INSERT INTO steps (run_id, path, kind, state, started_at, ended_at, output, error, cost_usd, memo)
VALUES (:run_id, :path, :kind, :state, :started_at, :ended_at, :output, :error, :cost_usd, :memo)
ON CONFLICT (run_id, path) DO UPDATE SET
    state = excluded.state, started_at = excluded.started_at, ended_at = excluded.ended_at,
    output = excluded.output, error = excluded.error, cost_usd = excluded.cost_usd,
    memo = excluded.memo;

-- name: cut_off_steps
UPDATE steps SET state = 'failed', ended_at = :now, error = :error
WHERE run_id = :run_id AND state = 'running';
