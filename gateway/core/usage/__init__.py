"""What callers use: `quotas` limits it, and `ledger` sums it up for operators."""
