"""Deliver what the core has decided to tell a person, and show that the daemon is alive.

`dispatcher` and `heartbeat` run in the daemon. All that touches a network or a desktop runs in a
child, which is given its addresses on standard input.
"""
