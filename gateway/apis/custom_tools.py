"""A custom tool, which takes plain text, as a function of one string."""

from gateway.core.jsontext import Json, object_in

_ONE_STRING = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def custom_as_function(name: str, description: object, grammar: object) -> Json:
    """The function's name, description and parameters. A grammar can't be enforced, so it is described."""
    said = [description] if isinstance(description, str) and description else []
    if isinstance(grammar, dict) and grammar.get("definition"):
        said.append(f"`input` must follow this {grammar.get('syntax', '')} grammar:\n{grammar['definition']}")
    return {"name": name, "description": "\n\n".join(said), "parameters": _ONE_STRING}


def custom_input(arguments: str) -> str:
    """The text in a call of that function. Anything else goes on as it is, for the tool to refuse."""
    text = object_in(arguments).get("input")
    return text if isinstance(text, str) else arguments
