"""What an agent's shell and its checks may touch, and the means that hold them to it."""
