"""Flags, commands and rendering. Nothing heavy is imported until a command runs."""
