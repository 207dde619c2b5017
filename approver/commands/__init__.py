"""What the commands compute. They return records, and never print."""
