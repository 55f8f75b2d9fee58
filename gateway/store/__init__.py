"""The stores behind `gateway.core.journal.store.Store`."""
