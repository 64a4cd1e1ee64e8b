"""Take checked work to GitHub, through git and the user's own `gh`, outside any sandbox.

Each step looks before it writes, so that one which is cut short can simply be run again.
"""
