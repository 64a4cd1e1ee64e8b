"""The live view. It reads the log as `status` does, and acts by calling the ordinary commands."""
