"""Which tools there are, what they are called, and which of them a caller's model is offered."""
