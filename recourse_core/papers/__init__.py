"""The two papers that the product implements: their methods, the attack, and the reproductions."""
