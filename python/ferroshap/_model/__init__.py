"""The one description that every model is loaded into."""
