"""What every other package needs: safe writing, the cache, threads, messages and errors."""
