"""Plugin discovery, loading and code digests."""
