"""Signing in to a tool server, for the gateway or for one user.

    a link  ->  the provider's page  ->  our callback  ->  for a user: a code, which they send back

Anyone who is handed a link can follow it. So a user's sign-in counts only once that same user sends the
code, which only the browser that signed in was shown. The state of every step is encrypted in the store, so
any replica can take the next step.
"""
