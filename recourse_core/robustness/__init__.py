"""Model updates, bounds on invalidation, and advice that meets them."""
