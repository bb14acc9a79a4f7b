-- name: by_name
SELECT capacity, defined_in FROM resources WHERE name = :name;

-- name: has_capacity
-- usually one
SELECT 1 FROM resources WHERE name = :name AND capacity = :capacity;

-- name: save
INSERT INTO resources (name, capacity, defined_in) VALUES (:name, :capacity, :defined_in)
ON CONFLICT (name) DO UPDATE SET capacity = excluded.capacity, defined_in = excluded.defined_in;

-- name: page
SELECT name, capacity FROM resources WHERE name > :after ORDER BY name LIMIT :limit;

-- name: holders
SELECT id, lane, status, workflow_name FROM runs
WHERE resource = :name AND slot IS NOT NULL ORDER BY lane, slot LIMIT :limit;

-- name: waiting
SELECT id, lane, kind, coalesce(host, owner, home) AS host, rank FROM line WHERE resource = :name
ORDER BY lane, aside, over_rate, checkout, rank LIMIT :limit;
