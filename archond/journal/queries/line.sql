-- name: join
INSERT INTO line (rank, id, resource, lane, kind, host, home, owner, twin)
VALUES (:rank, :id, :resource, :lane, :kind, :host, :home, :owner, :twin);

-- name: leave
DELETE FROM line WHERE id = :id
RETURNING resource, lane, checkout, stalled_on_checkout, stalled_on_home;

-- name: by_id
SELECT * FROM line WHERE id = :id;

-- name: by_twin
SELECT * FROM line WHERE twin = :twin;

-- name: prepared
UPDATE line SET kind = 'request', checkout = :checkout, skip = :skip WHERE id = :id;

-- name: stall
UPDATE line SET stalled_on_checkout = :on_checkout, stalled_on_home = :on_home WHERE id = :id;

-- name: hand_over
UPDATE line SET owner = :owner WHERE id = :id;

-- name: last_rank_below
SELECT max(rank) FROM line WHERE rank < :below;

-- name: is_full
-- Counting is slow, and needless while the ranks in use span less than the limit.
SELECT CASE WHEN :rank - (SELECT min(rank) FROM line WHERE rank > 0) >= :limit
    THEN (SELECT count(*) FROM line WHERE resource = :resource) >= :limit ELSE FALSE END;

-- name: first_without_checkout
SELECT * FROM line WHERE resource = :resource AND lane = :lane AND checkout = ''
ORDER BY rank LIMIT :limit;

-- name: first_for_next_checkout
SELECT * FROM line WHERE resource = :resource AND lane = :lane AND checkout > :after
ORDER BY checkout, rank LIMIT 1;

-- name: watched
SELECT * FROM line
WHERE resource = :resource AND lane = :lane
    AND (skip = 1 OR stalled_on_checkout = 1 OR stalled_on_home IS NOT NULL);

-- name: rivals_for_room
SELECT rank FROM line
WHERE stalled_on_home = :home AND NOT (resource = :resource AND lane = :lane)
ORDER BY rank LIMIT :limit;

-- name: rival_for_checkout
SELECT * FROM line
WHERE stalled_on_checkout = 1 AND checkout = :checkout
    AND NOT (resource = :resource AND lane = :lane)
ORDER BY rank LIMIT 1;

-- name: first_stalled_on_home
SELECT resource, lane FROM line WHERE stalled_on_home = :home ORDER BY rank LIMIT 1;

-- name: first_stalled_on_checkout
SELECT resource, lane FROM line WHERE stalled_on_checkout = 1 AND checkout = :checkout
ORDER BY rank LIMIT 1;

-- name: next_lane_of_resource
SELECT resource, lane FROM line WHERE resource = :resource AND lane > :lane
ORDER BY lane LIMIT 1;

-- name: first_lane_of_next_resource
SELECT resource, lane FROM line WHERE resource > :resource ORDER BY resource, lane LIMIT 1;

-- name: lanes_of_resource
SELECT DISTINCT lane FROM line WHERE resource = :resource;

-- name: continuations
SELECT * FROM line WHERE rank < 0 AND home = :home AND owner IS NULL ORDER BY rank;

-- name: holders
SELECT id, status, slot, seq FROM runs
WHERE resource = :resource AND lane = :lane AND slot IS NOT NULL;

-- name: checkout_holder
SELECT id FROM runs WHERE checkout = :checkout;

-- name: executing
SELECT count(*) FROM runs WHERE status IN ('pending', 'running') AND home = :home
    AND coalesce(parent_id, '') = '';

-- name: due
SELECT * FROM runs WHERE home = :home AND wake_at <= :now ORDER BY wake_at LIMIT :limit;

-- name: next_wake
SELECT min(wake_at) FROM runs WHERE home = :home AND wake_at IS NOT NULL;

-- name: woken
UPDATE runs SET wake_at = NULL WHERE id = :id;
