"""What passes between a client, the gateway and a model, in the terms of no particular API.

    message     one message, as typed parts
    request     what a client asks of the model
    events      what a client is told as its run goes on, and how the run ends
    own_words   what a person wrote, apart from what their client put around it

The codecs in `gateway.apis` make these from the wire's JSON, and turn them back into it.
"""
