"""What a change to recipes, their bases, sites and lock does to the servers."""
