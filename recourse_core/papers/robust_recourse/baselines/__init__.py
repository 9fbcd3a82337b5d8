"""The published methods for robust recourse, each on the shared searches and the shared last step."""
