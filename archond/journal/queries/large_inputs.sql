-- name: exists
SELECT 1 FROM large_inputs WHERE digest = :digest AND part = 0;

-- name: insert_part
INSERT INTO large_inputs (digest, part, json) VALUES (:digest, :part, :json);

-- name: part
SELECT json FROM large_inputs WHERE digest = :digest AND part = :part;

-- name: use
INSERT INTO large_input_uses (digest, request_id, run_id) VALUES (:digest, :request_id, :run_id);

-- name: unused
SELECT digest FROM large_inputs WHERE part = 0
    AND NOT EXISTS (SELECT 1 FROM large_input_uses AS uses WHERE uses.digest = large_inputs.digest);

-- name: delete_if_unused
DELETE FROM large_inputs WHERE digest = :digest
    AND NOT EXISTS (SELECT 1 FROM large_input_uses WHERE digest = :digest);

-- name: long_requests
SELECT id FROM requests WHERE octet_length(event_inputs) > :size OR octet_length(plan) > :size;

-- name: long_runs
SELECT id FROM runs WHERE octet_length(plan) > :size;

-- name: request
SELECT event_inputs, plan FROM requests WHERE id = :id;

-- name: run
SELECT plan FROM runs WHERE id = :id;

-- name: shorten_request
UPDATE requests SET event_inputs = :event_inputs, large_inputs = :large_inputs, plan = :plan
WHERE id = :id;

-- name: shorten_run
UPDATE runs SET plan = :plan WHERE id = :id;
