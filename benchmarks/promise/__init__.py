"""How much promised advice is really lost when the model is retrained."""
