"""What a change to recipes, their bases, sites and lock does to the servers. docs/fleet.md describes the result."""
