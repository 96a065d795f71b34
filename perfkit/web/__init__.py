"""The web service: the live report, a JSON API, and a queue of bisections."""
