"""The routes that clients call. A codec decodes a request and encodes events; the loop does the rest."""
