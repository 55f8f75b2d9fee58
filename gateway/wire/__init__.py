"""What the server and the upstreams both must know of an API that is served as well as spoken."""
