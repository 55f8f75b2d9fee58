"""What becomes of a tool's answer: it is checked, redacted and stored, and then shown to the model."""
