"""OpenAI's Responses API as a model API. The upstream stores nothing: each round carries all."""
