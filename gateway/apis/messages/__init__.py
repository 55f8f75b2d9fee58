"""Anthropic's Messages API. A message there is a list of blocks, which a `Raw` keeps as its items."""
