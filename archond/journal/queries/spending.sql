-- name: in_force
SELECT spend FROM rates WHERE binding = :binding;

-- name: recorded_cost
SELECT cost_usd FROM steps WHERE run_id = :run_id AND path = :path;

-- name: add_cost
INSERT INTO costs (binding, spent_at, run_id, usd) VALUES (:binding, :now, :run_id, :usd)
ON CONFLICT (binding, spent_at, run_id) DO UPDATE SET usd = costs.usd + excluded.usd;

-- name: forget_costs
DELETE FROM costs WHERE binding = :binding AND spent_at <= :up_to;

-- name: costs
SELECT spent_at, usd FROM costs WHERE binding = :binding AND spent_at > :since ORDER BY spent_at;

-- name: total
SELECT sum(usd) FROM costs WHERE binding = :binding AND spent_at > :since;

-- name: under_way
SELECT id, plan, (SELECT coalesce(sum(usd), 0) FROM costs WHERE run_id = runs.id) AS usd FROM runs
WHERE status IN ('pending', 'running', 'paused') AND question IS NULL
    AND host = :host AND binding_id = :binding_id;

-- name: note_start
INSERT INTO event_starts (home, started_at, run_id) VALUES (:home, :now, :run_id);

-- name: forget_starts
DELETE FROM event_starts WHERE home = :home AND started_at <= :up_to;

-- name: newest_starts
SELECT count(*), min(started_at) FROM (
    SELECT started_at FROM event_starts WHERE home = :home AND started_at > :since
    ORDER BY started_at DESC LIMIT :limit
) AS newest;

-- name: held_ahead
SELECT * FROM line
WHERE resource = :resource AND lane = :lane AND aside = 'limit' AND binding = :binding
    AND rank + 0 < :rank
LIMIT 1;

-- name: hold
-- Under `skip`, the later ones are left to be skipped.
UPDATE line SET aside = 'limit', was_held = 1
WHERE resource = :resource AND lane = :lane AND aside = '' AND binding || '' = :binding
    AND kind = 'request' AND (rank + 0 = :rank OR (rank + 0 > :rank AND skip = 0));

-- name: first_held
SELECT * FROM requests WHERE id = (
    SELECT id FROM line WHERE aside = 'limit' AND binding = :binding ORDER BY rank LIMIT 1
);

-- name: let_go
UPDATE line SET aside = '' WHERE rank IN (
    SELECT rank FROM line WHERE aside = 'limit' AND binding = :binding ORDER BY rank LIMIT :limit
) RETURNING rank, resource, lane;

-- name: open_hold
INSERT INTO holds (binding, home, event_rate) VALUES (:binding, :home, :event_rate)
ON CONFLICT (binding) DO UPDATE SET home = excluded.home, event_rate = excluded.event_rate;

-- name: hold_of
SELECT * FROM holds WHERE binding = :binding;

-- name: save_hold
UPDATE holds SET hold = :hold, wake_at = :wake_at, reached = :reached WHERE binding = :binding;

-- name: close_hold
DELETE FROM holds WHERE binding = :binding;

-- name: due
-- Bindings that wait for the same start go by the age of their first request.
SELECT binding FROM holds WHERE wake_at <= :now
ORDER BY (SELECT min(rank) FROM line WHERE aside = 'limit' AND line.binding = holds.binding)
LIMIT :limit;

-- name: at_event_rate
SELECT binding, event_rate FROM holds WHERE home = :home AND reached = 'event_rate';

-- name: all_held
SELECT binding FROM holds;
