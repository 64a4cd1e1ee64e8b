"""A command's side of a home: the socket's protocol, who is calling, and turns with no daemon."""
