"""The pure core: one input goes in, events come out, and one fold turns events into state.

Nothing here reads a clock, a file or a process. Readers import only `events`, `state` and `fold`,
which load quickly; `decide` brings in the rules.
"""
