"""The relay server: stores each account's encrypted sync data, and cannot read it."""
