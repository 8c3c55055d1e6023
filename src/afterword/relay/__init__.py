"""The relay server: it stores ciphertext for accounts, and knows nothing of memories."""
