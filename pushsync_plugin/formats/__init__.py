"""The generators that turn a record into a receiver's bytes."""
