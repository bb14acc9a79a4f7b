-- For a push, its repository and its branch or tag. An older push of it must not run last.
ALTER TABLE requests ADD COLUMN pushed_ref TEXT;
