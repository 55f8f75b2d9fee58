"""A key that names its users, and requests in their names."""


def key(**more):
    return {"name": "app", "key": "client-secret", "user_header": "X-User", **more}


def as_user(name="ann", secret="client-secret", **more):
    return {"Authorization": f"Bearer {secret}", "X-User": name, **more}
