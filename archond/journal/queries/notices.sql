-- name: ask
INSERT INTO notices (id, route, subject, closes, notice, due_at)
VALUES (:id, :route, :subject, 0, :notice, :now)
ON CONFLICT (subject, route, id) DO NOTHING;

-- name: insert
INSERT INTO notices (id, route, subject, closes, notice, due_at)
VALUES (:id, :route, :subject, :closes, :notice, :now);

-- name: open_routes
-- usually none
-- The routes whose latest notice about a subject does not close it.
SELECT route FROM notices WHERE subject = :subject GROUP BY route
HAVING max(seq) = max(CASE WHEN closes = 0 THEN seq END);

-- name: unsent_about
SELECT seq, closes FROM notices WHERE subject = :subject AND route = :route AND due_at || '' <> ''
ORDER BY seq;

-- name: next
SELECT * FROM notices AS this WHERE route = :route AND due_at IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM notices AS earlier
    WHERE earlier.subject = this.subject AND earlier.route = this.route
        AND earlier.seq < this.seq AND earlier.due_at || '' <> ''
)
ORDER BY due_at, seq LIMIT 1;

-- name: last_sent_about
SELECT conversation FROM notices WHERE subject = :subject AND route = :route AND due_at IS NULL
ORDER BY seq DESC LIMIT 1;

-- name: open_question
SELECT question FROM runs WHERE id = :run_id;

-- name: sent
UPDATE notices SET due_at = NULL, conversation = :conversation WHERE seq = :seq AND id = :id;

-- name: failed
UPDATE notices SET due_at = :due_at, failures = failures + 1
WHERE seq = :seq AND id = :id AND coalesce(due_at, '') <> '';

-- name: reword
UPDATE notices SET notice = :notice WHERE seq = :seq;

-- name: delete
DELETE FROM notices WHERE seq = :seq;

-- name: forget
DELETE FROM notices WHERE subject = :subject
    AND route = :route -- optional
    AND (closes = 1 OR due_at IS NULL);

-- name: take_back
-- Not from a route that has been told, or that is sending just now and so may be.
DELETE FROM notices WHERE subject = :subject
    AND route NOT IN (SELECT route FROM notices WHERE subject = :subject AND due_at IS NULL)
    AND EXISTS (SELECT 1 FROM routes WHERE routes.id = notices.route AND held_by IS NULL);

-- name: failures
SELECT failures, error FROM notices JOIN routes ON routes.id = route
WHERE subject = :subject AND route = :route;

-- name: close
DELETE FROM notices WHERE subject = :subject AND route = :route AND seq <= (
    SELECT seq FROM notices WHERE subject = :subject AND route = :route AND id = :id
);

-- name: retry_now
UPDATE notices SET due_at = :now WHERE route = :route AND due_at > :now;
