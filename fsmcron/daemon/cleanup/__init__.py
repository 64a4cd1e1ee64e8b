"""What runs leave behind: their worktrees, their output, and payloads.

Everything here lists what is on the disk first and reads the log second. The log hears of a thing
before it is made, so whatever was listed, and is then not in use, never will be again.
"""
