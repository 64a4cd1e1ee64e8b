"""What users write: flows, settings and schedules, and how their files are read."""
