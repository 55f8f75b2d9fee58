"""Anthropic's Messages API as a model API."""
