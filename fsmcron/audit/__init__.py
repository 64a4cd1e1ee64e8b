"""Answers that are replayed from the log: status, history, why, the proof and the simulator."""
