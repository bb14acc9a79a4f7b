-- name: join
INSERT INTO line (rank, id, resource, lane, kind, host, twin, binding, rated, over_rate)
VALUES (
    coalesce(:rank, (SELECT seq FROM requests WHERE id = :id)), :id, :resource, :lane, 'unprepared',
    :host, :twin, :binding, :rated, :rated
);

-- name: join_as_continuation
INSERT INTO line (rank, id, resource, lane, kind, home, owner, binding, checkout, is_retry)
VALUES (
    :rank, :id, :resource, :lane, 'continuation', :home, :owner, :binding, :checkout, :is_retry
);

-- name: leave
DELETE FROM line WHERE id = :id RETURNING *;

-- name: by_id
SELECT * FROM line WHERE id = :id;

-- name: by_twin
SELECT * FROM line WHERE twin = :twin;

-- name: has_rival_behind
SELECT 1 FROM line JOIN requests ON requests.id = line.id
WHERE line.binding = :binding AND rank > :rank AND requests.lane = :lane
    AND coalesce(pushed_ref, '') = :pushed_ref LIMIT 1;

-- name: forget_twin
UPDATE line SET twin = NULL WHERE id = :id;

-- name: prepared
UPDATE line SET kind = 'request', checkout = :checkout, skip = :skip WHERE id = :id;

-- name: unprepare
UPDATE line SET kind = 'unprepared', checkout = '', skip = 0
WHERE resource = :resource AND lane = :lane AND binding || '' = :key
    AND kind = 'request' AND (SELECT status FROM requests WHERE requests.id = line.id) = 'pending';

-- name: stall
UPDATE line SET stalled_on_checkout = :on_checkout, stalled_on_home = :on_home WHERE id = :id;

-- name: hand_over
UPDATE line SET owner = :owner WHERE id = :id;

-- name: move
UPDATE line SET rank = :rank WHERE id = :id;

-- name: last_rank_below
SELECT max(rank) FROM line WHERE rank < :below;

-- name: is_full
-- usually none
-- Counting is slow, and needless while the ranks in use span less than the limit.
SELECT 1 WHERE CASE
    WHEN (SELECT max(rank) FROM line) - (SELECT min(rank) FROM line WHERE rank > 0) + 1 >= :limit
    THEN (SELECT count(*) FROM line WHERE resource = :resource) >= :limit ELSE FALSE END;

-- name: first_without_checkout
SELECT * FROM line WHERE resource = :resource AND lane = :lane AND aside = '' AND over_rate = 0
    AND checkout = ''
ORDER BY rank LIMIT :limit;

-- name: first_for_next_checkout
-- usually none
SELECT * FROM line WHERE resource = :resource AND lane = :lane AND aside = '' AND over_rate = 0
    AND checkout > :after
ORDER BY checkout, rank LIMIT 1;

-- name: stalls_of_binding
SELECT DISTINCT CASE WHEN stalled_on_checkout = 1 THEN checkout END, stalled_on_home FROM line
WHERE resource = :resource AND binding = :binding
    AND (stalled_on_checkout = 1 OR stalled_on_home IS NOT NULL);

-- name: unstall_binding
UPDATE line SET stalled_on_checkout = 0, stalled_on_home = NULL
WHERE resource = :resource AND binding = :binding
    AND (stalled_on_checkout = 1 OR stalled_on_home IS NOT NULL);

-- name: watched
-- usually none
SELECT * FROM line
WHERE resource = :resource AND lane = :lane AND aside = '' AND over_rate = 0
    AND (skip = 1 OR stalled_on_checkout = 1 OR stalled_on_home IS NOT NULL);

-- name: rivals_for_room
-- usually none
SELECT rank FROM line
WHERE stalled_on_home = :home AND NOT (resource = :resource AND lane = :lane)
ORDER BY rank LIMIT :limit;

-- name: rival_for_checkout
-- usually none
SELECT * FROM line
WHERE stalled_on_checkout = 1 AND checkout = :checkout
    AND NOT (resource = :resource AND lane = :lane)
ORDER BY rank LIMIT 1;

-- name: first_stalled_on_home
-- usually none
SELECT resource, lane FROM line WHERE stalled_on_home = :home ORDER BY rank LIMIT 1;

-- name: first_stalled_on_checkout
-- usually none
SELECT resource, lane FROM line WHERE stalled_on_checkout = 1 AND checkout = :checkout
ORDER BY rank LIMIT 1;

-- name: next_lanes_of_resource
SELECT resource, lane FROM line WHERE resource = :resource AND lane > :lane
ORDER BY lane LIMIT :limit;

-- name: first_lane_of_next_resource
SELECT resource, lane FROM line WHERE resource > :resource ORDER BY resource, lane LIMIT 1;

-- name: lanes_of_resource
SELECT DISTINCT lane FROM line WHERE resource = :resource;

-- name: continuations
SELECT * FROM line WHERE rank < 0 AND home = :home AND owner IS NULL AND aside || '' = ''
    AND (SELECT status FROM runs WHERE runs.id = line.id) = 'paused'
ORDER BY rank;

-- name: holders
SELECT id, status, slot, seq FROM runs
WHERE resource = :resource AND lane = :lane AND slot IS NOT NULL;

-- name: checkout_holder
SELECT id FROM runs WHERE checkout = :checkout;

-- name: state_of_home
-- Three answers for the price of one query, since each start needs them all.
SELECT count(*), (SELECT count(*) FROM global_pause WHERE ends_at IS NULL OR ends_at > :now),
    EXISTS (SELECT 1 FROM finally_commands)
FROM runs WHERE status IN ('pending', 'running') AND home = :home
    AND coalesce(parent_id, '') = '';

-- name: due
-- usually none
SELECT * FROM runs WHERE home = :home AND wake_at <= :now
    AND retry_at || '' <= :only_retries_due_at -- optional
ORDER BY wake_at LIMIT :limit;

-- name: set_aside
UPDATE line SET aside = :aside, binding = :binding WHERE id = :id;

-- name: retry_ahead
-- usually none
SELECT * FROM line
WHERE resource = :resource AND lane = :lane AND aside = 'retry' AND binding || '' = :binding
    AND rank + 0 < :rank
LIMIT 1;

-- name: stand_behind
UPDATE line SET aside = 'behind'
WHERE resource = :resource AND lane = :lane AND aside = '' AND binding || '' = :binding
    AND rank + 0 >= :rank;

-- name: step_forward
UPDATE line SET aside = ''
WHERE resource = :resource AND lane = :lane AND aside = 'behind' AND binding || '' = :binding;

-- name: woken
UPDATE runs SET wake_at = NULL WHERE id = :id;
