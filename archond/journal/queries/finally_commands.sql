-- name: insert
INSERT INTO finally_commands (id, request_id, status, host, home, resource, lane, checkout, since)
VALUES (:id, :request_id, :status, :host, :home, :resource, :lane, :checkout, :since);

-- name: by_id
SELECT * FROM finally_commands WHERE id = :id;

-- name: of_request
SELECT * FROM finally_commands WHERE request_id = :request_id;

-- name: next_lane
SELECT resource, lane FROM finally_commands WHERE (resource, lane) > (:resource, :lane)
ORDER BY resource, lane LIMIT 1;

-- name: in_lane
SELECT * FROM finally_commands WHERE resource = :resource AND lane = :lane
    AND (home = :home OR host = :host OR since > :recently)
ORDER BY seq LIMIT :limit;

-- name: in_checkout
SELECT * FROM finally_commands WHERE checkout = :checkout;

-- name: claimed
SELECT * FROM finally_commands WHERE owner IS NOT NULL;

-- name: claim
UPDATE finally_commands SET owner = :owner, since = :now WHERE id = :id;

-- name: save_step
UPDATE finally_commands SET step = :step WHERE id = :id;

-- name: delete
DELETE FROM finally_commands WHERE id = :id;

-- name: note_error
UPDATE requests SET finally_error = :error WHERE id = :request_id;
