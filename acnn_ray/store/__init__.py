"""What the product writes: stage folders, event shards, model folders."""
