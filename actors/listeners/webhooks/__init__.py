"""The port that senders post deliveries to."""
