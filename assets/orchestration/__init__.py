"""What the stages share in Dagster: resources, the I/O manager, partitions, links and alerts."""
