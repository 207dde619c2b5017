"""Small frozen records, and how they are read from API objects. No I/O and no clock."""
