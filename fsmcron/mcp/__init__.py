"""The Cron tools over MCP: `schemas` is what a model reads, `tools` what a call does."""
