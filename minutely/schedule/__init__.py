"""Schedules: reading them, finding their times and describing them. Nothing here has state."""
