"""One call's life: it is checked, perhaps approved, sent at most once, and recorded."""
