"""Opens what earlier releases stored. Every migration of stored data is in this package."""
