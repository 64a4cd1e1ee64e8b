"""Time: zones, cron expressions, timetables, and times as people type them."""
