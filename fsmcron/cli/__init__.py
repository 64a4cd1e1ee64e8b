"""The commands, one module each.

A command's module has a docstring, which is its help, `configure(parser)` and
`run(args, home)`, which returns the exit status. It is imported only when it is called.
"""
