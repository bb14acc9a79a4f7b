-- JSON that only the trigger's kind reads: a schedule's fired slots, or a watch's mounts.

ALTER TABLE triggers ADD COLUMN memory TEXT;
