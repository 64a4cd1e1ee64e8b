"""Claude Code, headless and in tmux."""
