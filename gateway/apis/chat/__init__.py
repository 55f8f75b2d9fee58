"""OpenAI's Chat Completions API, which most providers and most clients speak."""
