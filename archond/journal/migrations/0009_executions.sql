-- Counts a run's passes through the engine. A daemon that takes a run over keeps the number.

ALTER TABLE runs ADD COLUMN execution INTEGER NOT NULL DEFAULT 1;
