-- name: resources
-- Counted in one pass each: for a subquery, PostgreSQL would read the line once per resource.
SELECT name, capacity, coalesce(holders, 0) AS holders, coalesce(waiting, 0) AS waiting
FROM resources
LEFT JOIN (
    SELECT resource, count(*) AS holders FROM runs WHERE slot IS NOT NULL GROUP BY resource
) AS held ON held.resource = name
LEFT JOIN (
    SELECT resource, count(*) AS waiting FROM line GROUP BY resource
) AS lined ON lined.resource = name
ORDER BY name;

-- name: waiting
SELECT count(*) FROM line;

-- name: questions
SELECT count(*) FROM runs WHERE question IS NOT NULL;
