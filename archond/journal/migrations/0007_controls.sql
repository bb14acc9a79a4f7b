-- The keys of its binding that govern a run.
ALTER TABLE runs ADD COLUMN controls TEXT NOT NULL DEFAULT '{{}}';
