-- A binding's `timeout`: when it is up, or for a paused run how much of it is left.

ALTER TABLE runs ADD COLUMN deadline TEXT;
ALTER TABLE runs ADD COLUMN seconds_left DOUBLE PRECISION;
