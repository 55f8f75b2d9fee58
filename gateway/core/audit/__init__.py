"""What an operator asks of the past, and changes under the audit trail's eye.

pages       reads the trail from old to new, in bounded memory
views       a run as the admin API and the export show it
replay      what a draft of the rules would have said of the recorded calls
past_calls  what had run before each of them
changes     records a change of settings in the trail
pins        keeps a server's tools as they were reviewed
claims      releases the claim of a `once` rule
"""
