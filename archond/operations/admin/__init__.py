"""Looking after a home: users, backups, retention, the service and its health."""
