"""Running a step's process, and stopping it with all that it started."""
