"""Chat Completions as a model API. It is also the form that the loop itself works in."""
