-- name: next_held
SELECT resource FROM runs
WHERE slot IS NOT NULL AND resource > :after AND substr(resource, 1, 4) <> 'run:'
ORDER BY resource LIMIT 1;

-- name: next_lane_held
SELECT lane FROM runs WHERE slot IS NOT NULL AND resource = :resource
    AND lane > :after -- optional
ORDER BY lane LIMIT 1;

-- name: next_lane_waited_for
SELECT lane FROM line WHERE resource = :resource
    AND lane > :after -- optional
ORDER BY lane LIMIT 1;

-- name: front
SELECT * FROM line WHERE resource = :resource AND lane = :lane
ORDER BY aside, over_rate, checkout, rank LIMIT :limit;

-- name: count_waiting
SELECT count(*) FROM (
    SELECT 1 FROM line WHERE resource = :resource AND lane = :lane LIMIT :limit
) AS counted;

-- name: checkouts
SELECT * FROM runs WHERE checkout IS NOT NULL ORDER BY status <> 'paused', started_at LIMIT :limit;
