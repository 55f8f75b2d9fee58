"""Choosing among a catalogue's tools when there are too many to offer them all."""
