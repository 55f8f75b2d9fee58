"""REST requests, as the `openapi` transport and declared `http` tools make them."""
