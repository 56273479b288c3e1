"""What a store keeps of each site file: its records, its ownership and its edits."""
