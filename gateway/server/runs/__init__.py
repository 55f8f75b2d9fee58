"""The routes that clients call with a key: a model's answers, direct calls, and what is only relayed."""
