"""What all flows share: launching, fanning out, progress and artifacts."""
