"""The daemon's own turn on a fake clock, with scripted steps in place of processes."""
