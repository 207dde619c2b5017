"""What the commands do. These return records, and never print."""
