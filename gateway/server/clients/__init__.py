"""What is particular to one client or one kind of client.

    table       every client that we know, and its habits
    habits      what a habit is, and what the gateway does about it
    clock       the date and time that many clients put in the system prompt
    threads     the headers that name a conversation
    sdk_tries   what an SDK says of its retries
    narration, open_webui   how calls are shown to a person

Anyone can imitate a client, so nothing here may give a tool, a permission or an identity.
"""
