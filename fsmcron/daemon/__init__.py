"""The loop that fires schedules, and its workers: alerts, triggers and cleanup."""
