"""A command's side of a home: asking its daemon, starting one, or standing in for one."""
