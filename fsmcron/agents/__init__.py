"""The adapter that runs an agent, and a folder for each vendor's. See `vendor.Vendor`."""
