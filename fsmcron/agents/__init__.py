"""Adapters: the only code that knows how each vendor's command-line agent behaves."""
