"""The event log: the only source of truth. One JSON line holds one input and its decision."""
