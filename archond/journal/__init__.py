"""The durable record. Each module holds the transactions on one noun."""
