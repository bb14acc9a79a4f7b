-- name: resources
SELECT
    name,
    capacity,
    (SELECT count(*) FROM runs WHERE resource = name AND slot IS NOT NULL) AS holders,
    (SELECT count(*) FROM line WHERE resource = name) AS waiting
FROM resources ORDER BY name;

-- name: waiting
SELECT count(*) FROM line;

-- name: questions
SELECT count(*) FROM runs WHERE question IS NOT NULL;
