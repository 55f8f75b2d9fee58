"""One call's life. `lifecycle` leads it through these, and `scheduler` runs a reply's calls side by side.

check       is it valid, and what do the rules say?         pure
next_step   given that and its approval, what now?          pure
approvals   asking, and deciding
dispatch    storing the intent, sending it once, storing the result
trail       where it stands, for the audit trail
"""
