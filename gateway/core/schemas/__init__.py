"""Tools' JSON Schemas: reading a call's arguments against one, and the copy that a model is offered."""
