"""Answers that are replayed from the log, and the words and colours that show them."""
