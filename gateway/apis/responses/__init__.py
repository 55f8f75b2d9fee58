"""OpenAI's Responses API.

Beside the files that every codec has:

    items          what both directions need to know of an item
    history        a client's input items as messages        input_items    and messages as input items
    output_items   an upstream's output items as a message   answer_items   and the output that a client gets
    client_tools   the tools that a client declares
    echo, item_events   the parts of a response and of its events that the gateway makes up itself

An upstream is asked to store nothing, so each round carries the whole conversation.
"""
