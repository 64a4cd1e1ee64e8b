"""The real world: the daemon's loop, its control socket, keepers, tmux and watchers."""
