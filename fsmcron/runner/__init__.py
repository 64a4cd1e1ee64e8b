"""Carry out the core's orders: launching, exits, tmux and worktrees."""
