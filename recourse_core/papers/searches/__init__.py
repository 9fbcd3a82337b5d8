"""The published gradient searches, on one batched driver."""
