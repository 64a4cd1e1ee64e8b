"""What the checks of slots, items and deliveries raise."""


class ProofFault(Exception):
    """The log's records are whole, and tell of something that must never happen."""
