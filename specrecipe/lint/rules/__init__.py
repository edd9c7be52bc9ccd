"""The rules, by topic. Every module here is loaded."""
