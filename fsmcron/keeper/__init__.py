"""The keeper: a tiny process for each step, which outlives the daemon.

It holds the step's lock, starts its child, enforces its timeout, caps its output, sweeps up its
descendants and writes the result. Keepers are forked from one small launcher, so this package
keeps to the standard library and no networking, and the launcher to one thread, which is what
makes fork safe.
"""
