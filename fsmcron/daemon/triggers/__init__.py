"""Event sources: `on: files` and `on: stream`. The core itself fires `on: after`."""
