"""Write, audit, publish and read: each step fetches through adapters and decides through the core."""
