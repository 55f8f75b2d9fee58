"""OpenAI's routes. A codec decodes a request and encodes events; the loop does the rest."""
