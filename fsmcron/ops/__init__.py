"""Operating a home: starting and stopping its daemon, the service, `doctor`, and making jobs."""
