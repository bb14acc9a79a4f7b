"""Real parts for tests to drive, and fakes of the services that can not run here."""
