-- How long a run has been executed, without its pauses. NULL until its first execution has ended.
ALTER TABLE runs ADD COLUMN worked_seconds DOUBLE PRECISION;
